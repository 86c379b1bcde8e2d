"""Approvals, new policies and phases, and the budget, as open connections meet them."""

import asyncio

import pytest

from taskcell.core.events.network import EgressAllowed, EgressEnded
from taskcell.policy.document import Policy
from taskcell_guest.wire.stream import WINDOW
from tests.support.gates import everything, until
from tests.support.switches import PERSON, answer, pending

both_ways = pytest.mark.parametrize("narrow", [{}, {"methods": ["GET"]}], ids=["tunnel", "inspected"])
ENDLESS = b"GET /endless HTTP/1.1\r\nHost: api.test\r\n\r\n"


@both_ways
async def test_an_ask_holds_and_allows_once(gateway, web, narrow):
    rig = await gateway({"ask": "api.test", "to": web.to, **narrow})
    for choice, said, reached in (("once", "ok", 0), ("reject", "was rejected", 1)):
        client = asyncio.create_task(rig.curl("https://api.test/"))
        [approval] = await pending(rig.switch)
        assert web.connections == reached
        await rig.switch.answer(approval.id, answer(choice))
        assert said in await client
    assert [event.approved for event in rig.journal.of(EgressAllowed)] == [True]


@both_ways
async def test_a_hold_is_cancelled_when_its_client_hangs_up(gateway, web, narrow):
    rig = await gateway({"ask": "api.test", "to": web.to, **narrow})
    client = await rig.start("curl", "https://api.test/")
    await pending(rig.switch)
    client.kill()
    await client.wait()
    await until(lambda: rig.switch.approvals)
    assert (rig.switch.approvals[0].outcome, web.connections) == ("cancelled", 0)


async def test_an_approval_does_not_outlast_the_rule_that_asked(gateway, web):
    rig = await gateway({"ask": "api.test", "to": web.to, "phases": ["setup"]}, phase="setup")
    client = asyncio.create_task(rig.curl("https://api.test/"))
    [approval] = await pending(rig.switch)
    await rig.gate.enter("agent")
    await rig.switch.answer(approval.id, answer("once"))
    assert "refused" in await client
    assert web.connections == 0


@both_ways
async def test_tightening_stops_a_download_and_spares_the_others(gateway, web, raw, narrow):
    kept = {"allow": "db.test:5432", "to": raw.to}
    rig = await gateway({"allow": "api.test", "to": web.to, **narrow}, kept)
    spared = rig.open("db.test", 5432)
    client = asyncio.create_task(rig.run("curl", "-so/dev/null", "https://api.test/endless"))
    await until(lambda: web.requests)
    await rig.switch.set_policy(Policy(network={"rules": [kept]}), PERSON)
    assert (await client).code != 0
    await until(web.hung_up.is_set)
    assert "version 2 forbids" in rig.journal.of(EgressEnded)[0].cut
    await spared.write(b"still\n")
    assert await spared.readexactly(12) == b"hello\nstill\n"


async def test_a_tunnel_closes_when_its_requests_come_to_need_deciding(gateway, plain):
    rule = {"allow": "api.test", "to": plain.to}
    rig = await gateway(rule)
    await (stream := rig.open("api.test", 80)).write(ENDLESS)
    await stream.read()
    await rig.switch.set_policy(Policy(network={"rules": [{**rule, "methods": ["GET"]}]}), PERSON)
    await everything(stream)
    assert "forbids" in stream.reason


async def test_tightening_closes_a_connection_that_waits_for_its_next_request(gateway, plain):
    rig = await gateway({"allow": "api.test", "to": plain.to, "methods": ["GET"]})
    await (stream := rig.open("api.test", 80)).write(ENDLESS.replace(b"endless", b""))
    await until(lambda: rig.journal.of(EgressEnded))
    await rig.switch.set_policy(Policy(), PERSON)
    await everything(stream)
    assert "forbids" in stream.reason


async def test_a_new_phase_closes_what_only_the_last_allowed(gateway, raw):
    rig = await gateway({"allow": "db.test:5432", "to": raw.to, "phases": ["setup"]}, phase="setup")
    await (stream := rig.open("db.test", 5432)).readexactly(6)
    await rig.gate.enter("agent")
    await stream.wait_closed()
    assert "agent phase" in stream.reason


@both_ways
async def test_the_budget_stops_a_download(gateway, plain, narrow):
    rig = await gateway({"allow": "api.test", "to": plain.to, **narrow}, limits={"egress": "100KiB"})
    await (stream := rig.open("api.test", 80)).write(ENDLESS)
    assert 0 < len(await everything(stream)) <= 101 * 1024
    assert "budget" in stream.reason


async def test_a_guest_that_does_not_read_makes_the_host_stop_reading(gateway, plain):
    plain.files["/endless.bin"] = bytes(20_000_000)
    rig = await gateway({"allow": "api.test", "to": plain.to})
    await (stream := rig.open("api.test", 80)).write(ENDLESS.replace(b"endless", b"endless.bin"))
    await stream.peek(100_000)
    assert await rig.curl("http://api.test/") == "ok"
    stream.close()
    await until(lambda: len(rig.journal.of(EgressEnded)) == 2)
    assert max(event.received for event in rig.journal.of(EgressEnded)) < 2 * WINDOW
