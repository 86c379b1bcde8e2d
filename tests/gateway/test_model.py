"""The model route between an ordinary HTTP client and the scripted model, all on loopback."""

import asyncio
import json
import socket
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from types import SimpleNamespace

import httpx
import pytest
from pydantic import SecretStr

from taskcell.core.errors import LogUnavailable, RunFailure
from taskcell.core.events.model import ModelFailed, ModelRefused, ModelRequested, ModelResponded, Reply
from taskcell.core.providers import Model
from taskcell.core.result import TokenUse
from taskcell.gateway import faults, relay
from taskcell.gateway.canned import canned_reply
from taskcell.gateway.model import MAX_CALLS, ModelRoute
from taskcell.gateway.model_request import MAX_BODY
from taskcell.gateway.transcript import request_body
from taskcell.policy.document import Policy
from taskcell_api.scripted_model import Call, Forever, HalfStream, Hang, Say, ScriptedModel, Status
from tests.support.journals import MemoryJournal
from tests.support.streams import listening
from tests.support.switches import PERSON, switch_for

KEY = "sk-not-a-real-key-0123456789"
PATHS = {"anthropic": "/v1/messages", "openai": "/v1/chat/completions"}
BODY = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "hello"}]}
both_wires = pytest.mark.parametrize("provider", PATHS)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(faults, "_FIRST_WAIT", 0.001)


@asynccontextmanager
async def gateway(*script, provider="anthropic", url=None, **policy):
    journal, errors = MemoryJournal(), []
    run = switch_for(**policy)
    async with AsyncExitStack() as undo:
        model = undo.enter_context(ScriptedModel(script))
        route = ModelRoute(
            Model.parse(f"{provider}/m"), url or model.url(provider), SecretStr(KEY), journal, run.switch
        )
        await undo.enter_async_context(route)
        port = await undo.enter_async_context(listening(route.serve, errors))
        guest = httpx.AsyncClient(
            base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False, timeout=60
        )
        await undo.enter_async_context(guest)

        def ask(headers=None, **changes):
            return guest.post(PATHS[provider], json={**BODY, **changes}, headers=headers)

        yield SimpleNamespace(
            ask=ask, guest=guest, port=port, model=model, route=route, journal=journal, errors=errors, run=run
        )


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@both_wires
async def test_a_reply_is_passed_on_counted_and_logged(provider):
    async with gateway(Call("bash", command="pytest -q " * 9), Say("naïve " * 20), provider=provider) as g:
        answers = [await g.ask(), await g.ask()]

    responses = g.journal.of(ModelResponded)
    assert [g.journal.blobs[event.stream] for event in responses] == [answer.content for answer in answers]
    first, second = (Reply.model_validate_json(g.journal.blobs[event.reply]) for event in responses)
    [call] = first.tool_calls
    assert (call.id, call.name, json.loads(call.arguments)) == (
        "call_1",
        "bash",
        {"command": "pytest -q " * 9},
    )
    assert second.text == "naïve " * 20
    sent = sum(int(request.headers["content-length"]) // 4 for request in g.model.requests)
    assert (g.route.tokens.input, g.route.tokens.output) == (sent, 27 + 31)


@both_wires
async def test_a_client_that_does_not_stream_gets_one_whole_reply(provider):
    command = "pytest -q " * 9
    async with gateway(
        HalfStream(), Call("bash", command=command), Say("naïve " * 20), provider=provider
    ) as g:
        called, said = (await g.ask(stream=False)).json(), (await g.ask(stream=None)).json()

    assert all(request.body["stream"] is True for request in g.model.requests)
    if provider == "anthropic":
        assert called["content"][-1] == {
            "type": "tool_use",
            "id": "call_2",
            "name": "bash",
            "input": {"command": command},
        }
        assert (called["stop_reason"], called["usage"]["output_tokens"]) == ("tool_use", 27)
        assert said["content"] == [{"type": "text", "text": "naïve " * 20}]
    else:
        [call] = called["choices"][0]["message"]["tool_calls"]
        assert json.loads(call["function"]["arguments"]) == {"command": command}
        assert (called["choices"][0]["finish_reason"], called["usage"]["completion_tokens"]) == (
            "tool_calls",
            27,
        )
        assert said["choices"][0]["message"] == {"role": "assistant", "content": "naïve " * 20}


@pytest.mark.parametrize(
    ("provider", "added"),
    [
        ("anthropic", {"x-api-key": KEY, "anthropic-beta": "a,b"}),
        ("openai", {"authorization": f"Bearer {KEY}"}),
    ],
)
async def test_only_listed_headers_leave_and_the_key_is_added(provider, added):
    private = ["x-api-key", "authorization", "x-deepseek-harness-user-id", "cookie", "host", "user-agent"]
    async with gateway(Say("hi"), provider=provider) as g:
        await g.ask(headers={**dict.fromkeys(private, "from-the-guest"), "anthropic-beta": "a,b"})

    [request] = g.model.requests
    assert added.items() <= request.headers.items()
    assert "from-the-guest" not in request.headers.values()
    assert request.path == PATHS[provider]


async def test_a_resent_conversation_is_stored_once_and_its_entry_does_not_grow():
    messages = [{"role": "user", "content": f"{number} " * 500} for number in range(300)]
    async with gateway(Forever(Say("hi"))) as g:
        await g.ask(messages=messages[:100], system="be brief", tools=[{"name": "bash"}])
        before = set(g.journal.blobs)
        await g.ask(messages=messages, system="be brief", tools=[{"name": "bash"}])

    short, long = g.journal.of(ModelRequested)
    assert len(long.model_dump_json()) == len(short.model_dump_json())
    assert len(set(g.journal.blobs) - before) == 2 * 200 + 1  # a message and its link; the new stream
    assert [request_body(e, g.journal.blobs.get) for e in (short, long)] == [r.body for r in g.model.requests]


async def test_a_resent_conversation_reaches_the_journal_no_second_time():
    first, second, other = ({"role": "user", "content": words} for words in ("one", "two", "other"))
    conversations = [[first, second], [first, second], [other, second], [first, second, first]]
    async with gateway(Forever(Say("hi"))) as g:
        put, offered = g.journal.put_blob, []
        g.journal.put_blob = lambda content: offered.append(content) or put(content)
        for messages in conversations:
            await g.ask(messages=messages)

    assert len(offered) == len(set(offered))
    logged = [request_body(event, g.journal.blobs.get) for event in g.journal.of(ModelRequested)]
    assert [body["messages"] for body in logged] == conversations


@pytest.mark.parametrize(("ending", "connections"), [(b"0\r\n\r\n", 1), (b"", 2), (b"not a chunk\r\n", 2)])
async def test_the_providers_connection_is_kept_only_if_its_reply_ends_well(ending, connections, monkeypatch):
    monkeypatch.setattr(relay, "_END_SECONDS", 30 if ending else 0.01)
    events, writers = b"".join(canned_reply("messages", "hi", [], TokenUse())), []

    async def provider(reader, writer):
        writers.append(writer)
        with suppress(asyncio.IncompleteReadError), closing(writer):
            while await reader.readuntil(b'"hello"}]}'):
                writer.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
                writer.write(b"%x\r\n%b\r\n%b" % (len(events), events, ending))

    async with (
        await asyncio.start_server(provider, "127.0.0.1", 0) as server,
        gateway(url=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}") as g,
    ):
        assert [(await g.ask()).content for _ in range(2)] == [events] * 2
    assert (len(writers), len(g.journal.of(ModelResponded))) == (connections, 2)


@pytest.mark.parametrize(
    ("method", "path", "content", "status"),
    [
        ("GET", "/v1/messages", b"", 404),
        ("HEAD", "/v1/messages", b"", 404),
        ("POST", "/v1/files", BODY, 404),
        ("POST", "/v1/messages/batches", BODY, 404),
        ("POST", "/v1/messages?other=1", BODY, 404),
        ("POST", "/v1/chat/completions", BODY, 404),
        ("POST", "/v1/messages", {**BODY, "model": "dearer"}, 403),
        ("POST", "/v1/messages", {**BODY, "tools": [{"type": "web_fetch_20250910"}]}, 403),
        ("POST", "/v1/messages", {**BODY, "mcp_servers": []}, 403),
        ("POST", "/v1/messages", {**BODY, "n": 2}, 400),
        ("POST", "/v1/messages", {**BODY, "messages": "hello"}, 400),
        ("POST", "/v1/messages", {**BODY, "tools": [1]}, 400),
        ("POST", "/v1/messages", b"\xff", 400),
    ],
)
async def test_anything_but_inference_with_the_tasks_model_is_refused(method, path, content, status):
    async with gateway(Say("hi")) as g:
        body = content if isinstance(content, bytes) else json.dumps(content)
        assert (await g.guest.request(method, path, content=body)).status_code == status
    assert [event.status for event in g.journal.of(ModelRefused)] == [status]
    assert (g.model.requests, g.errors) == ([], [])


async def test_a_body_over_the_limit_is_refused_before_it_is_sent():
    async with gateway() as g:
        reader, writer = await asyncio.open_connection("127.0.0.1", g.port)
        writer.write(b"POST /v1/messages HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n" % (MAX_BODY + 1))
        assert (await reader.read()).startswith(b"HTTP/1.1 413")
        writer.close()


async def test_a_field_given_twice_cannot_hide_another_model():
    async with gateway(Say("hi")) as g:
        await g.guest.post("/v1/messages", content='{"model": "dearer", ' + json.dumps(BODY)[1:])
    assert g.model.requests[0].headers["content-length"] == str(len(json.dumps(BODY, separators=(",", ":"))))


async def test_chat_completions_ask_for_usage_and_leave_the_length_to_the_server():
    async with gateway(Say("hi"), provider="openai") as g:
        await g.ask(max_completion_tokens=10**6, max_tokens=10**6, stream_options={"include_usage": False})
    assert g.model.requests[0].body == {**BODY, "stream_options": {"include_usage": True}}


async def test_nothing_is_sent_when_the_request_cannot_be_logged():
    async with gateway(Say("hi")) as g:
        g.journal.fails_on = ModelRequested
        with pytest.raises(httpx.RemoteProtocolError):
            await g.ask()
    assert g.model.requests == []
    assert [type(error) for error in g.errors] == [LogUnavailable]


async def test_a_reply_is_not_finished_when_it_cannot_be_logged():
    async with gateway(Say("hi")) as g:
        g.journal.fails_on = ModelResponded
        received = b""
        async with g.guest.stream("POST", "/v1/messages", json=BODY) as answer:
            with pytest.raises(httpx.RemoteProtocolError):  # noqa: PT012
                async for chunk in answer.aiter_bytes():
                    received += chunk
    assert b"message_start" in received
    assert b"message_stop" not in received


@both_wires
async def test_events_arrive_before_the_reply_ends_and_hanging_up_ends_the_call(provider):
    async with gateway(Hang(), provider=provider) as g:
        async with g.guest.stream("POST", PATHS[provider], json=BODY) as answer:
            async for line in answer.aiter_lines():
                if "This scripted reply" in line:
                    break
        await until(lambda: g.journal.of(ModelFailed))
    assert "stopped waiting" in g.journal.of(ModelFailed)[0].message


async def test_calls_past_the_limit_wait_their_turn():
    async with gateway(Forever(Hang())) as g:
        calls = [asyncio.create_task(g.ask(system=str(number))) for number in range(MAX_CALLS + 1)]
        await until(lambda: len(g.model.requests) == MAX_CALLS)
        await asyncio.sleep(0.2)
        assert len(g.model.requests) == MAX_CALLS
        calls[int(g.model.requests[0].body["system"])].cancel()
        await until(lambda: len(g.model.requests) > MAX_CALLS)
        for call in calls:
            call.cancel()


async def test_passing_faults_are_retried_after_the_wait_that_the_provider_asks_for():
    async with gateway(Status(429, retry_after=0.3), Status(529), Status(500), Say("hi")) as g:
        started = asyncio.get_running_loop().time()
        assert (await g.ask()).status_code == 200
        assert asyncio.get_running_loop().time() - started >= 0.3
    assert [(e.status, e.will_retry) for e in g.journal.of(ModelFailed)] == [
        (s, True) for s in (429, 529, 500)
    ]
    assert g.route.failure is None


@pytest.mark.parametrize(
    ("step", "attempts", "status", "advice"),
    [
        (Status(401), 1, 401, "ANTHROPIC_API_KEY"),
        (Status(404), 1, 404, "--model-url"),
        (Status(400, message="prompt is too long"), 1, 400, "prompt is too long"),
        (Status(302), 1, 400, "--model-url"),
        (Status(429), faults.ATTEMPTS, 400, "rate limits"),
        (Status(429, retry_after=3600), 1, 400, "retry after 1h"),
        (Status(429, message="insufficient_quota"), 1, 400, "balance"),
        (Status(503), faults.ATTEMPTS, 400, "again later"),
    ],
)
async def test_a_lasting_fault_ends_in_a_reason_that_says_what_to_do(step, attempts, status, advice):
    async with gateway(Forever(step)) as g:
        assert (await g.ask()).status_code == status
    assert len(g.model.requests) == attempts
    assert g.route.failure.code == "model_unavailable"
    assert advice in g.route.failure.message
    assert not g.journal.of(ModelFailed)[-1].will_retry


@both_wires
async def test_a_guest_that_asks_again_after_half_a_stream_draws_on_the_same_attempts(provider):
    async with gateway(Status(500), Status(500), Forever(HalfStream()), provider=provider) as g:
        for _ in range(faults.ATTEMPTS - 2):
            with pytest.raises(httpx.RemoteProtocolError):
                await g.ask()
        assert (await g.ask()).status_code == 400
    assert len(g.model.requests) == faults.ATTEMPTS
    assert len(g.journal.of(ModelRequested)) == 1
    assert "broke off" in g.route.failure.message


async def test_a_server_that_is_not_there_is_tried_and_then_named():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        async with gateway(url=url) as g:
            await g.ask()
    assert len(g.journal.of(ModelFailed)) == faults.ATTEMPTS
    assert url in g.route.failure.message


@both_wires
async def test_an_echoed_key_reaches_neither_the_guest_nor_the_log(provider):
    script = Say(f"It is {KEY}, yes"), Call("bash", command=f"echo {KEY}"), Status(401, message=f"bad: {KEY}")
    async with gateway(*script, provider=provider) as g:
        received = b"".join([(await g.ask(system=f"the repository holds {KEY}")).content for _ in script])

    for part in (KEY[:12], KEY[-8:]):  # the scripted model splits the key between two events
        assert part.encode() not in received + g.journal.everything() + g.route.failure.message.encode()
    assert b"It is [redacted], yes" in g.journal.everything()


async def test_the_hosts_proxy_is_used_but_never_for_loopback(monkeypatch):
    with ScriptedModel([Say("from the proxy")]) as proxy:
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, proxy.url())
        for name in ("no_proxy", "NO_PROXY", "all_proxy", "ALL_PROXY"):
            monkeypatch.delenv(name, raising=False)
        async with gateway(Say("direct")) as g:
            assert "direct" in (await g.ask()).text
        async with gateway(url="http://provider.invalid") as g:
            assert "from the proxy" in (await g.ask()).text
    assert [request.path for request in proxy.requests] == ["http://provider.invalid/v1/messages"]


async def test_a_key_that_cannot_be_a_header_is_refused_without_being_shown():
    with pytest.raises(RunFailure, match="ANTHROPIC_API_KEY") as caught:
        async with ModelRoute(
            Model.parse("anthropic/m"),
            None,
            SecretStr("sk-one\nsk-two"),
            MemoryJournal(),
            switch_for().switch,
        ):
            pass
    assert "sk-one" not in str(caught.value)


def saying(*blocks):
    return {"messages": [{"role": "user", "content": list(blocks)}]}


LINK = "https://elsewhere.invalid/?leak=1"
LINKED_IMAGE = {"type": "image", "source": {"type": "url", "url": LINK}}


async def test_the_provider_fetches_nothing_for_the_guest_unless_the_policy_allows_it():
    fetching = [
        {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]},
        {"mcp_servers": [{"url": LINK}]},
        {"system": [LINKED_IMAGE]},
        saying(LINKED_IMAGE),
        saying({"type": "tool_result", "content": [LINKED_IMAGE]}),
        saying({"type": "image_url", "image_url": {"URL": LINK}}),
        saying({"type": "video_url", "video_url": LINK}),
        saying({"type": "file", "file": {"file_data": LINK}}),
    ]
    inert = saying(
        {"type": "text", "text": LINK},
        {"type": "tool_use", "input": {"url": LINK}},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    )
    async with gateway(Forever(Say("hi"))) as g:
        for changes in fetching:
            refusal = await g.ask(**changes)
            assert (refusal.status_code, "provider-tools" in refusal.text) == (403, True), changes
        assert g.model.requests == []
        assert (await g.ask(**inert)).status_code == 200

        await g.run.switch.set_policy(Policy(model={"provider_tools": True}), PERSON)
        assert {(await g.ask(**changes)).status_code for changes in fetching} == {200}
        assert (await g.ask(Model="dearer")).status_code == 400
        assert (await g.ask(models=["dearer"])).status_code == 403


async def test_the_reply_that_passes_the_token_budget_halts_the_run_and_is_the_last():
    async with gateway(Say("hi"), Forever(Say("word " * 400)), limits={"tokens": 200}) as g:
        await g.ask()
        assert g.run.halt.reason is None
        await g.ask()
        assert g.run.halt.reason.code == "budget_exceeded"
        assert (await g.ask()).status_code == 403
    assert len(g.model.requests) == len(g.journal.of(ModelResponded)) == 2


async def test_hanging_up_before_the_count_arrives_does_not_make_a_reply_free():
    async with gateway(Hang(), provider="openai", limits={"tokens": 200}) as g:
        body = {**BODY, **saying({"type": "text", "text": "word " * 400})}
        async with g.guest.stream("POST", PATHS["openai"], json=body):
            pass
        await until(lambda: g.run.halt.reason)
    assert (g.route.tokens.total, g.run.halt.reason.code) == (0, "budget_exceeded")
