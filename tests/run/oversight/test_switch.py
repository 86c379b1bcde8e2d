"""New policy versions, and budgets."""

import asyncio

import pytest

from taskcell.core.actions import ConnectAction
from taskcell.core.errors import BadInput, Conflict, LogUnavailable, RunFailure, VmFailure
from taskcell.core.events.approval import PolicyChanged
from taskcell.core.events.lifecycle import Notice
from taskcell.core.result import TokenUse
from taskcell.policy.document import Policy
from taskcell.policy.grants import grant
from taskcell.run.oversight import switch
from tests.support.switches import MACHINE, PERSON, switch_for

CONNECT = ConnectAction(host="a.example", port=443, phase="agent")
OPEN = {"network": {"rules": [{"allow": "a.example"}]}}


async def test_a_version_is_logged_then_in_force_then_acted_on_before_the_caller_hears():
    run, seen = switch_for(**OPEN), []

    async def watcher():
        state = (len(run.journal.of(PolicyChanged)), run.switch.version, run.switch.decide(CONNECT).effect)
        await asyncio.sleep(0.01)
        seen.append(state)

    with run.switch.watch(watcher):
        assert await run.switch.set_policy(Policy(), PERSON) == 2
        assert seen == [(1, 2, "deny")]
    versions = await asyncio.gather(*(run.switch.set_policy(Policy(), PERSON) for _ in range(2)))
    assert (versions, len(seen)) == ([3, 4], 1)


async def test_of_two_edits_of_one_version_only_the_first_is_taken():
    run = switch_for()
    edits = (run.switch.set_policy(Policy().allowing([host]), PERSON, 1) for host in ("a.test", "b.test"))
    first, second = await asyncio.gather(*edits, return_exceptions=True)
    assert (first, type(second)) == (2, Conflict)
    assert "version 1, and version 2 is in force" in str(second)
    assert [rule.allow for rule in run.switch.policy.network.rules] == ["a.test"]


async def test_a_stalling_watcher_holds_up_neither_the_caller_nor_the_others(monkeypatch):
    monkeypatch.setattr(switch, "WATCH_SECONDS", 0.01)
    run, told = switch_for(), asyncio.Event()

    async def tell():
        told.set()

    with run.switch.watch(asyncio.Event().wait), run.switch.watch(tell):
        await run.switch.set_policy(Policy(mode="read-only"), PERSON)
    assert told.is_set()
    assert "has not confirmed" in run.journal.of(Notice)[0].message
    await run.switch.close()


async def test_a_watcher_that_fails_halts_the_run():
    run = switch_for()

    async def fail():
        raise VmFailure("The guest is gone.")

    with run.switch.watch(fail):
        await run.switch.set_policy(Policy(), PERSON)
    assert run.halt.reason.code == "vm_failed"


@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ({"limits": {"memory": "4GiB"}}, "keep limits.memory at 2048MiB"),
        ({"user": "root"}, "keep user at agent"),
        ({"enforcement": "full"}, "keep enforcement at any"),
        ({"secrets": [{"env": "NEW_TOKEN", "hosts": ["a.example"]}]}, "remove the secret NEW_TOKEN"),
        ({"network": {"rules": [{"allow": "registry:pip"}]}}, "started without registry:pip"),
        ({"mode": "danger-full-access"}, "ceiling"),
    ],
)
async def test_what_is_fixed_or_over_the_ceiling_is_refused_with_the_fix(changes, fix):
    run = switch_for(ceiling={"mode": "workspace-write"})
    with pytest.raises(BadInput, match=fix):
        await run.switch.set_policy(Policy(**changes), PERSON)
    assert (run.switch.version, run.journal.events) == (1, [])


async def test_a_machine_cannot_write_its_way_round_a_rule_that_needs_a_person():
    run = switch_for(network={"rules": [{"ask": "a.example", "approver": "human"}]})
    for policy in (Policy(**OPEN), grant(run.switch.policy, CONNECT)):
        with pytest.raises(BadInput, match="Only a person"):
            await run.switch.set_policy(policy, MACHINE)
    await run.switch.set_policy(run.switch.policy.allowing(["a.example"]), MACHINE)
    assert run.switch.decide(CONNECT).approver == "human"
    await run.switch.set_policy(Policy(**OPEN), PERSON)
    assert run.switch.decide(CONNECT).effect == "allow"


async def test_a_version_that_cannot_be_logged_is_not_in_force_and_none_follows():
    run = switch_for()
    run.journal.fails_on = PolicyChanged
    with pytest.raises(LogUnavailable):
        await run.switch.set_policy(Policy(**OPEN), PERSON)
    assert run.switch.decide(CONNECT).effect == "deny"
    with pytest.raises(Conflict):
        await run.switch.set_policy(Policy(**OPEN), PERSON)


async def test_a_budget_can_be_spent_to_its_last_unit_and_raised_meanwhile():
    run = switch_for(limits={"tokens": 10, "egress": 10})
    run.switch.spend_tokens(TokenUse(input=4, cached_input=3, output=3))
    assert run.switch.spend_egress(10)
    await run.switch.set_policy(Policy(limits={"tokens": 10, "egress": 11}), PERSON)
    assert (run.switch.spend_egress(1), run.halt.reason) == (True, None)

    assert not run.switch.spend_egress(1)
    assert not run.switch.may_call_model()
    assert "limits.egress" in run.halt.reason.message


@pytest.mark.parametrize(
    ("name", "limit", "code"),
    [("tokens", 9, "budget_exceeded"), ("egress", 9, "budget_exceeded"), ("time", 0.001, "timeout")],
)
async def test_lowering_a_budget_below_what_is_spent_halts_at_once(name, limit, code):
    run = switch_for()
    run.switch.start_clock()
    run.switch.spend_tokens(TokenUse(output=10))
    run.switch.spend_egress(10)
    await asyncio.sleep(0.01)
    await run.switch.set_policy(Policy(limits={name: limit}), PERSON)
    assert (run.halt.reason.code, f"limits.{name}" in run.halt.reason.message) == (code, True)


async def test_leaving_a_budget_out_does_not_lift_the_ceilings():
    run = switch_for(limits={"egress": 5}, ceiling={"limits": {"egress": 10}})
    await run.switch.set_policy(Policy(), PERSON)
    assert [run.switch.spend_egress(10), run.switch.spend_egress(1)] == [True, False]


@pytest.mark.parametrize(("timeout", "time", "fix"), [(1, 60, "--timeout"), (60, 1, "limits.time")])
async def test_the_lesser_time_holds_while_the_clock_runs(timeout, time, fix):
    run = switch_for(timeout=timeout, limits={"time": time})
    run.switch.start_clock()
    run.switch.stop_clock()
    await asyncio.sleep(1.1)
    assert run.halt.reason is None

    run.switch.start_clock()
    with pytest.raises(RunFailure, match=fix):
        async with run.halt.scope():
            await asyncio.sleep(30)
