"""The host's relay, between a scripted plugin and a scripted guest that may misbehave."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from taskcell.core.errors import LogUnavailable
from taskcell.core.events.provider import FileWriteAsked, ProcessSpawned
from taskcell.policy.document import Policy
from taskcell.run.oversight.passes import Passes
from taskcell.run.sandbox.provider import MAX_UNANSWERED, ProviderFailure, Relay
from taskcell.run.sandbox.provider_ledger import Ledger
from taskcell.run.sandbox.provider_messages import MAX_MESSAGE
from tests.support.journals import MemoryJournal

UNLIMITED = "danger-full-access"
WAIT = {"op": "wait", "handle": "h"}


def spawn(handle="h", argv=("bash", "-c", "make"), mode=UNLIMITED):
    stdio = {"stdin": "ignore", "stdout": "pipe", "stderr": "pipe"}
    fields = {"argv": argv, "cwd": "/workspace", "env": {}, "mode": mode, "graceMs": 1, "stdio": stdio}
    return {"op": "spawn", "handle": handle, **fields}


def write(mode=UNLIMITED):
    return {
        "op": "writeFile",
        "target": {"targetKey": "/a", "displayPath": "/a"},
        "content": "",
        "mode": mode,
    }


class Ends:
    def __init__(self, mode="workspace-write"):
        self.journal, self.passes = MemoryJournal(), Passes()
        self.ledger = Ledger(
            self.journal, SimpleNamespace(policy=Policy(mode=mode), version=1), self.passes, 1, {}
        )
        self.passed, self.answered = [], []

    async def relay(self, *requests, guest_says=None):
        """The guest speaks after the last request. If it has nothing to say, the plugin leaves."""
        lines = [
            (request if isinstance(request, bytes) else json.dumps({"id": id, **request}).encode()) + b"\n"
            for id, request in enumerate(requests, 1)
        ]
        handled = asyncio.Event()

        async def read(limit):
            if lines:
                return lines.pop(0)
            if guest_says:
                handled.set()
                await asyncio.Future()
            return b""

        async def output():
            await handled.wait()
            yield "stdout", guest_says + b"\n"

        def keep(messages):
            async def add(line):
                messages.append(json.loads(line))

            return add

        client = SimpleNamespace(read=read, write=keep(self.answered))
        await Relay(client, SimpleNamespace(output=output, write=keep(self.passed)), self.ledger).run()


@pytest.mark.parametrize(
    ("policy", "asked", "given"),
    [
        ("read-only", "workspace-write", "read-only"),
        ("workspace-write", UNLIMITED, "workspace-write"),
        (UNLIMITED, "read-only", "read-only"),
        (UNLIMITED, UNLIMITED, UNLIMITED),
    ],
)
async def test_the_narrower_mode_is_logged_and_sent(policy, asked, given):
    ends = Ends(policy)
    await ends.relay(spawn(mode=asked), write(asked))
    assert [request["mode"] for request in ends.passed] == [given, given]
    assert [(event.asked_mode, event.mode) for event in ends.journal.events] == [(asked, given)] * 2
    assert [json.loads(ends.journal.blobs[event.request]) for event in ends.journal.events] == ends.passed


async def test_an_approved_escalation_lifts_the_cap_once_and_for_its_own_command():
    ends = Ends()
    ends.passes.grant(UNLIMITED, 1, {"command": "make"})
    await ends.relay(spawn("a", ["rm", "make"]), spawn("b"), spawn("c"))
    assert [request["mode"] for request in ends.passed] == ["workspace-write", UNLIMITED, "workspace-write"]


@pytest.mark.parametrize("act", [spawn(), write()])
async def test_what_cannot_be_logged_does_not_reach_the_guest(act):
    ends = Ends()
    ends.journal.fails_on = (ProcessSpawned, FileWriteAsked)
    with pytest.raises(LogUnavailable):
        await ends.relay(act)
    assert not ends.passed


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        ({"op": "constructor"}, "does not accept"),
        (spawn(mode="anything"), "spawn.mode"),
        ({**write(), "workspaceRoot": "/"}, "workspaceRoot"),
        ({"op": "hello", "protocol": 99}, "another version"),
    ],
)
async def test_a_request_of_another_form_is_refused_and_the_visit_goes_on(bad, why):
    ends = Ends()
    await ends.relay(bad, WAIT)
    assert why in ends.answered[0]["error"]["message"]
    assert [request["id"] for request in ends.passed] == [2]


async def test_unanswered_requests_are_limited():
    ends = Ends()
    await ends.relay(*[WAIT] * (MAX_UNANSWERED + 1))
    assert (len(ends.passed), len(ends.answered)) == (MAX_UNANSWERED, 1)


async def test_what_is_no_request_ends_the_visit():
    for line, why in ((b"hello", "not a provider request"), (b" " * (MAX_MESSAGE + 1), "must fit")):
        with pytest.raises(ProviderFailure, match=why):
            await Ends().relay(line)


@pytest.mark.parametrize(
    "lie",
    [b"{", b'{"id":7}', b'{"id":1,"value":{"exitCode":"x"}}', b'{"id":1,"value":' + b"[" * 5000, None],
    ids=["not JSON", "unasked", "bad outcome", "deep", "long"],
)
async def test_a_guest_that_breaks_the_protocol_is_not_passed_on(lie):
    ends = Ends()
    with pytest.raises(ProviderFailure, match="broke the protocol"):
        await ends.relay(WAIT, guest_says=lie or b" " * (MAX_MESSAGE + 1))
    assert not ends.answered
