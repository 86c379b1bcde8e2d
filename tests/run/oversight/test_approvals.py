"""Approvals, through the switch that holds them."""

import asyncio

import pytest

from taskcell.core.actions import ConnectAction, ToolAction
from taskcell.core.errors import BadInput, Conflict, LogUnavailable, NotFound
from taskcell.core.events import event_of
from taskcell.core.events.approval import (
    AnswerRefused,
    ApprovalAsked,
    ApprovalDecided,
    ApprovalUnavailable,
    PolicyChanged,
)
from taskcell.core.events.base import Entry
from taskcell.policy.document import Policy
from taskcell.run.oversight import approvals
from tests.support.journals import MemoryJournal
from tests.support.switches import MACHINE, PERSON, answer, pending, switch_for

ASKING = {"network": {"default": "ask"}}
HUMAN = {"ask": "a.example", "approver": "human"}


def connect(host="a.example"):
    return ConnectAction(host=host, port=443, phase="agent")


def start(run, action=None):
    return asyncio.create_task(run.switch.permit(action or connect()))


async def outcomes(*waiters):
    return [ruling.outcome for ruling in await asyncio.wait_for(asyncio.gather(*waiters), 30)]


async def idle():
    for _ in range(20):
        await asyncio.sleep(0)


class SlowJournal(MemoryJournal):
    """Each entry becomes durable only when the test says so."""

    def __init__(self):
        super().__init__()
        self.disk = asyncio.Semaphore(0)

    async def append(self, event):
        await self.disk.acquire()
        return await super().append(event)


async def test_allowing_once_lets_one_repeat_through_and_a_rejection_ends_the_rest():
    run = switch_for(**ASKING)
    first, *others = [start(run) for _ in range(3)]
    [approval] = await pending(run.switch)
    assert (approval.waiting, approval.action) == (3, connect())

    resolution = await run.switch.answer(approval.id, answer("once"))
    assert await outcomes(first) == ["allowed-once"]
    [again] = await pending(run.switch)
    assert (again.waiting, again.id != approval.id) == (2, True)
    await run.switch.answer(again.id, answer("reject", MACHINE))
    assert await outcomes(*others) == ["rejected"] * 2

    assert (resolution.answer, resolution.policy_version) == (answer("once"), 1)
    assert tuple(event.resolution for event in run.journal.of(ApprovalDecided)) == run.switch.approvals
    for event in run.journal.events:
        data = event.model_dump(mode="json")
        assert event_of(Entry(seq=0, time="", source="host", type=event.type, data=data)) == event


async def test_actions_that_differ_past_their_summaries_are_asked_about_apart():
    run = switch_for(tools=[{"ask": "bash"}])
    one, other = (start(run, ToolAction(tool="bash", arguments={"command": "x" * 999 + end})) for end in "ab")
    approval, _ = await pending(run.switch, 2)
    await run.switch.answer(approval.id, answer("once"))
    await run.switch.close()
    assert await outcomes(one, other) == ["allowed-once", "cancelled"]


async def test_nothing_is_shown_or_allowed_before_it_is_durable_and_the_first_answer_decides():
    run = switch_for(journal=SlowJournal(), **ASKING)
    waiter = start(run)
    await idle()
    assert run.switch.pending == ()
    run.journal.disk.release()
    [approval] = await pending(run.switch)

    yes, no = (asyncio.create_task(run.switch.answer(approval.id, answer(c))) for c in ("once", "reject"))
    await idle()
    yes.cancel()  # a client that hangs up does not undo what is being logged
    await idle()
    assert not waiter.done()
    run.journal.disk.release()
    assert await outcomes(waiter) == ["allowed-once"]
    with pytest.raises(Conflict, match="settled already: allowed-once"):
        await no
    assert len(run.journal.of(ApprovalDecided)) == 1


@pytest.mark.parametrize("lost", [ApprovalAsked, ApprovalDecided, PolicyChanged])
async def test_with_no_log_nothing_is_allowed_and_the_run_halts(lost):
    run = switch_for(**ASKING)
    run.journal.fails_on = lost
    waiter = start(run)
    if lost is not ApprovalAsked:
        [approval] = await pending(run.switch)
        with pytest.raises(LogUnavailable):
            await run.switch.answer(approval.id, answer("task"))
    assert await outcomes(waiter) == ["cancelled"]
    assert (run.halt.reason.code, run.switch.version) == ("host_lost", 1)


@pytest.mark.parametrize(
    "options", [{"network": {"rules": [HUMAN]}}, {**ASKING, "ceiling": {"approver": "human"}}]
)
async def test_a_machine_cannot_allow_what_needs_a_person(options):
    run = switch_for(**options)
    waiter = start(run)
    [approval] = await pending(run.switch)
    for choice in ["once", "task"] * 60:
        with pytest.raises(BadInput, match="Only a person"):
            await run.switch.answer(approval.id, answer(choice, MACHINE))
    assert (run.switch.pending, len(run.journal.of(AnswerRefused))) == ((approval,), 100)

    await run.switch.answer(approval.id, answer("once"))
    assert await outcomes(waiter) == ["allowed-once"]


async def test_no_answer_in_time_is_unavailable():
    run = switch_for(approvals={"timeout": 0.01}, **ASKING)
    assert await outcomes(start(run), start(run)) == ["unavailable"] * 2
    [resolution] = run.switch.approvals
    with pytest.raises(Conflict, match="nobody answered"):
        await run.switch.answer(resolution.approval, answer("once"))
    with pytest.raises(NotFound):
        await run.switch.answer("another", answer("once"))


async def test_an_unattended_run_asks_nobody_and_logs_a_flood_within_bounds():
    run = switch_for(approvals={"ask": False}, **ASKING)
    waiters = [start(run, connect(f"h{number // 2}.example")) for number in range(500)]
    assert set(await outcomes(*waiters)) == {"unavailable"}
    assert len(set(run.journal.of(ApprovalUnavailable))) == len(run.journal.events) == 100


async def test_past_the_cap_a_new_action_is_unavailable_but_a_repeat_still_waits():
    run = switch_for(**ASKING)
    waiters = [start(run, connect(f"h{number}.example")) for number in range(approvals.MAX_PENDING)]
    waiters.append(start(run, connect("h0.example")))
    assert await outcomes(start(run)) == ["unavailable"]
    await pending(run.switch, approvals.MAX_PENDING)

    await run.switch.close()
    assert set(await outcomes(*waiters, start(run))) == {"cancelled"}
    assert len(run.journal.of(ApprovalDecided)) == approvals.MAX_PENDING


async def test_an_approval_is_cancelled_when_its_last_waiter_leaves_and_that_cannot_go_on(monkeypatch):
    monkeypatch.setattr(approvals, "MAX_UNANSWERED", 2)
    run = switch_for(**ASKING)
    for _ in range(2):
        first, second = start(run), start(run)
        await pending(run.switch)
        first.cancel()
        await idle()
        assert [approval.waiting for approval in run.switch.pending] == [1]
        second.cancel()
        await pending(run.switch, 0)
    assert [resolution.outcome for resolution in run.switch.approvals] == ["cancelled"] * 2
    assert await outcomes(start(run)) == ["unavailable"]


async def test_allowing_for_the_task_is_a_logged_version_that_opens_only_that_action():
    run = switch_for(**ASKING)
    waiters, other = [start(run), start(run)], start(run, connect("b.example"))
    approval, unrelated = await pending(run.switch, 2)
    await run.switch.answer(approval.id, answer("task"))

    assert await outcomes(*waiters, start(run)) == ["allowed-once"] * 3
    assert (run.switch.pending, other.done()) == ((unrelated,), False)
    [change] = run.journal.of(PolicyChanged)
    assert (change.version, change.approval, change.principal) == (2, approval.id, PERSON)
    assert Policy.model_validate(change.policy) == run.switch.policy
    await run.switch.close()


async def test_a_new_version_settles_the_approvals_that_it_decides():
    run = switch_for(**ASKING)
    stricter, allowed, denied, _ = [start(run, connect(f"{name}.example")) for name in "abcd"]
    *_, untouched = await pending(run.switch, 4)
    rules = [HUMAN, {"allow": "b.example"}, {"deny": "c.example"}]
    await run.switch.set_policy(Policy(network={"default": "ask", "rules": rules}), MACHINE)

    assert await outcomes(allowed, denied) == ["allowed-once", "rejected"]
    kept, renewed = await pending(run.switch, 2)
    assert (kept, renewed.action, renewed.approver) == (untouched, connect(), "human")
    assert {(each.answer, each.policy_version) for each in run.switch.approvals} == {(None, 2)}

    await run.switch.set_policy(Policy(approvals={"ask": False}, **ASKING), PERSON)
    assert await outcomes(stricter) == ["unavailable"]
