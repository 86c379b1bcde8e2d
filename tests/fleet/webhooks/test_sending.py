"""The sender, against real receivers on loopback."""

import asyncio
import os
import socket
import time
from contextlib import AsyncExitStack

import pytest
from sqlalchemy import event
from standardwebhooks import WebhookVerificationError

from taskcell.core.actions import ConnectAction
from taskcell.core.reasons import Reason
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.webhooks.events import announce_approvals
from taskcell.fleet.webhooks.outbox import Outbox
from taskcell.fleet.webhooks.sender import Schedule, sending
from taskcell.fleet.webhooks.views import RunFinished
from taskcell.proof import Log
from taskcell.proof.keyring import Keyring
from tests.support.origins import OriginCa
from tests.support.receivers import receiving, silence
from tests.support.records import execute
from tests.support.servers import eventually
from tests.support.switches import answer, pending, switch_for

BRISK = Schedule(delays=(0.01, 0.01), timeout=600, claim=600, last_call=0.1)
ONCE = Schedule(delays=(), timeout=600)


async def arrived(receiver, count):
    return await asyncio.to_thread(receiver.wait_for, count)


async def only_delivery(project, url, schedule=ONCE):
    webhook = project.register(url)
    async with sending(project.engine, project.vault, schedule):
        project.finish()
        [delivery] = await project.settled(webhook)
    return delivery


async def test_a_result_arrives_whole_and_verifies_with_its_own_secret_only(any_project):
    project, odd = any_project, Reason(code="agent_failed", message='naïve "text" \x00 \u2028 😀')
    with receiving() as receiver:
        webhook = project.register(receiver.url + "?a=b")
        other = project.register(receiver.url, events=["approval.waiting"])
        async with sending(project.engine, project.vault):
            result = project.finish(project.ending(reasons=[odd]))
            [delivery] = await project.settled(webhook)
    [request] = receiver.received
    message = request.verified(webhook.secret)
    assert (message["type"], RunFinished(**message["data"]).result) == ("run.finished", result)
    assert (request.path, request.id) == ("/hook?a=b", delivery.id)
    assert (delivery.state, delivery.tries, delivery.status) == ("delivered", 1, 204)
    with pytest.raises(WebhookVerificationError):
        request.verified(other.secret)


async def test_every_try_has_the_same_id_and_body(project):
    with receiving(500, b"") as receiver:
        delivery = await only_delivery(project, receiver.url, BRISK)
    assert (delivery.state, delivery.tries, delivery.trouble) == ("delivered", 3, None)
    assert len({(request.id, request.body) for request in receiver.received}) == 1


@pytest.mark.parametrize(("status", "tries"), [(500, 3), (410, 1)])
async def test_the_tries_are_bounded(project, status, tries):
    with receiving(*[status] * 5) as receiver:
        delivery = await only_delivery(project, receiver.url, BRISK)
    assert (delivery.state, delivery.status) == ("failed", status)
    assert delivery.tries == len(receiver.received) == tries


@pytest.mark.parametrize(("asked", "least", "most"), [(b"soon", 80, 120), (b"999999", 3600, 3600)])
async def test_the_next_try_waits_as_scheduled_or_as_asked_within_reason(project, asked, least, most):
    with receiving(b"HTTP/1.0 429 \r\nRetry-After: %s\r\n\r\n" % asked) as receiver:
        webhook, before = project.register(receiver.url), time.time()
        async with sending(project.engine, project.vault, Schedule(delays=(100,))):
            project.finish()
            await asyncio.to_thread(eventually, lambda: project.deliveries(webhook)[0].status)
    [delivery] = project.deliveries(webhook)
    assert before + least <= delivery.next_try.timestamp() <= time.time() + most


async def test_a_redirect_is_not_followed(project):
    with (
        receiving() as elsewhere,
        receiving(f"HTTP/1.0 307 \r\nLocation: {elsewhere.url}\r\n\r\n".encode()) as receiver,
    ):
        delivery = await only_delivery(project, receiver.url)
    assert (delivery.state, delivery.status, elsewhere.received) == ("failed", 307, [])


def endless(start, piece, pause=0):
    def reply(handler):
        handler.wfile.write(start)
        while not handler.server.closing.wait(pause):
            handler.wfile.write(piece)

    return reply


@pytest.mark.parametrize(
    ("reply", "timeout", "trouble"),
    [
        (endless(b"HTTP/1.0 200 \r\n\r\n", b"x" * 4096), 600, None),
        (endless(b"HTTP/1.0 200 \r\n", b"a: b\r\n" * 1000), 600, "too many headers"),
        (endless(b"HTTP/1.0 200 \r\na: ", b"b", 0.02), 0.3, "no reply within 0.3 s"),
        (b"\x00\x1b[2J\r\n\r\n", 600, "not HTTP"),
    ],
    ids=["endless body", "endless headers", "trickle", "rubbish"],
)
async def test_a_reply_is_bounded_in_size_and_time(project, reply, timeout, trouble):
    with receiving(reply) as receiver:
        delivery = await only_delivery(project, receiver.url, Schedule(delays=(), timeout=timeout))
    assert delivery.state == ("failed" if trouble else "delivered")
    assert trouble is None or trouble in delivery.trouble


async def test_a_closed_port_is_named_as_the_cause(project):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        delivery = await only_delivery(project, f"http://127.0.0.1:{unheard.getsockname()[1]}/")
    assert delivery.trouble == "the connection failed: Connection refused"


async def test_a_certificate_must_be_trusted(project, tmp_path, monkeypatch):
    authority = OriginCa(tmp_path)
    with receiving(tls=authority.context("localhost")) as receiver:
        assert "certificate is not trusted" in (await only_delivery(project, receiver.url)).trouble
        assert receiver.received == []
        monkeypatch.setenv("SSL_CERT_FILE", str(authority.path))
        assert (await only_delivery(project, receiver.url)).state == "delivered"


async def test_nothing_is_sent_when_the_secret_cannot_be_read(project):
    project.vault = Vault(os.urandom(32))
    with receiving() as receiver:
        assert "another key" in (await only_delivery(project, receiver.url)).trouble
    assert receiver.received == []


async def test_a_silent_receiver_delays_no_other(project):
    with receiving(*[silence] * 10) as silent, receiving() as prompt:
        project.register(silent.url)
        webhook = project.register(prompt.url)
        async with sending(project.engine, project.vault, BRISK):
            for _ in range(10):
                project.finish()
            await arrived(silent, 1)
            assert [each.state for each in await project.settled(webhook)] == ["delivered"] * 10
            assert len(silent.received) == 1


async def test_stopping_sends_what_is_due(project):
    with receiving() as receiver:
        webhook = project.register(receiver.url)
        async with sending(project.engine, project.vault, Schedule(last_call=60)):
            project.finish()
    assert [delivery.state for delivery in project.deliveries(webhook)] == ["delivered"]


async def test_a_try_that_stopping_cuts_short_is_made_again_at_the_next_start(project):
    with receiving(silence) as receiver:
        webhook = project.register(receiver.url)
        async with sending(project.engine, project.vault, BRISK):
            project.finish()
            await arrived(receiver, 1)
        async with sending(project.engine, project.vault, BRISK):
            [delivery] = await project.settled(webhook)
    assert (delivery.state, delivery.tries) == ("delivered", 1)
    assert [request.id for request in receiver.received] == [delivery.id] * 2


@pytest.mark.parametrize(("schedule", "state"), [(BRISK, "delivered"), (ONCE, "failed")])
async def test_a_dead_nodes_claim_runs_out_and_counts_as_a_try(project, schedule, state):
    with receiving() as receiver:
        webhook = project.register(receiver.url)
        project.finish()
        assert Outbox(project.engine).claim(webhook.id, 1, 0.2)
        async with sending(project.engine, project.vault, schedule):
            [delivery] = await project.settled(webhook)
    assert (delivery.state, len(receiver.received)) == (state, state == "delivered")


async def test_many_nodes_send_each_event_once(any_project):
    project = any_project
    with receiving() as receiver:
        webhook = project.register(receiver.url)
        runs = [project.finish().run for _ in range(24)]
        async with AsyncExitStack() as nodes:
            for _ in range(3):
                await nodes.enter_async_context(sending(project.engine, project.vault, BRISK))
            await project.settled(webhook)
    assert sorted(each.verified(webhook.secret)["data"]["run"] for each in receiver.received) == sorted(runs)


async def test_an_idle_sender_leaves_sqlite_alone(project):
    statements, engine = [], project.engine.execution_options()  # a copy, with listeners of its own
    event.listen(engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    async with sending(engine, project.vault):
        await asyncio.to_thread(eventually, lambda: any("min(" in each for each in statements))
        statements.clear()
        await asyncio.sleep(1.2)
        assert statements == []


async def test_an_approval_is_announced_once_even_if_the_database_was_away(project, tmp_path, caplog):
    log = await Log.create(tmp_path / "bundle", "origin", Keyring(tmp_path / "keys").current())
    switch = switch_for(journal=log, network={"default": "ask"}).switch

    def ask(host):
        return asyncio.create_task(switch.permit(ConnectAction(host=host, port=443, phase="agent")))

    with receiving() as receiver:
        webhook = project.register(receiver.url)
        execute(project.engine, "ALTER TABLE webhook_delivery RENAME TO away")
        async with sending(project.engine, project.vault):
            announcing = asyncio.create_task(
                announce_approvals(project.engine, "default", "task-1", log, lambda: switch)
            )
            waiters = [ask("a.example")]
            await asyncio.to_thread(eventually, lambda: "cannot announce" in caplog.text)
            execute(project.engine, "ALTER TABLE away RENAME TO webhook_delivery")
            await arrived(receiver, 1)
            waiters.append(ask("b.example"))
            await arrived(receiver, 2)
            approvals = await pending(switch, 2)
            for approval in approvals:
                await switch.answer(approval.id, answer("reject"))
            await asyncio.gather(*waiters, log.close(), announcing)
    told = [request.verified(webhook.secret)["data"] for request in receiver.received]
    assert [(each["approval"], each["summary"]) for each in told] == [
        (approval.id, approval.action.describe()) for approval in approvals
    ]
