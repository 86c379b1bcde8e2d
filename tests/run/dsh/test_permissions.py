"""Real dsh under the real switch, in the fast lane. Only the model is scripted."""

import asyncio

import pytest

from taskcell.core.events.agent import EscalationDecided, ToolDecided
from taskcell.core.events.approval import ApprovalAsked
from taskcell.vm.guest import Command
from taskcell.vm.launcher import Launcher
from taskcell_api.scripted_model import Call, Forever, Say
from tests.support.dsh import bash, dsh_in_guest
from tests.support.switches import PERSON, answer, pending

pytestmark = pytest.mark.fast

WIDER = {"sandbox_permissions": "workspace-write", "justification": "I must write"}
WIDEST = {**WIDER, "sandbox_permissions": "danger-full-access"}
# It runs beside its parent, from the same script. If the next two steps wait, each takes one of them.
SUBAGENT = Call("subagent", description="Help", prompt="Help.")


@pytest.fixture
def dsh(vm_home, namespace_driver, images):
    return lambda **options: dsh_in_guest(Launcher(vm_home, namespace_driver, images), images, **options)


async def files(task, folder="/workspace"):
    return (await task.guest.run(Command(["ls", folder], user="root"))).stdout.decode().split()


async def decide(task, choice):
    [approval] = await pending(task.switch)
    await task.switch.answer(approval.id, answer(choice))
    return approval


async def allow_both(task):
    for approval in await pending(task.switch, 2):
        await task.switch.answer(approval.id, answer("once"))


async def test_tool_rules_hold_under_full_access_and_in_subagents(dsh):
    rules = [{"ask": "bash", "match": "touch *"}, {"deny": "write"}]
    async with dsh(mode="danger-full-access", tools=rules) as task:
        turn = asyncio.create_task(
            task.play(
                Call("write", file_path="denied", content="x"),
                bash("touch rejected"),
                *[bash("touch granted")] * 2,
                SUBAGENT,
                bash("touch one"),
                bash("touch other"),
                Forever(Say("done")),
            )
        )
        await decide(task, "reject")
        await pending(task.switch)
        assert await files(task) == []
        assert "touch granted" in (await decide(task, "task")).action.describe()
        await allow_both(task)

        assert (await turn).completed
        assert await files(task) == ["granted", "one", "other"]
        told = str(task.scripted.requests[2].body["messages"])
        assert "deny: write" in told
        assert "(rejected): the answer was no" in told
        decisions = [each for each in task.journal.of(ToolDecided) if each.tool == "bash"]
        assert [each.allowed for each in decisions] == [False, True, True, True, True]
        assert decisions[-1].session != decisions[-2].session
        assert (len(task.journal.of(ApprovalAsked)), task.switch.version) == (4, 2)


async def test_an_escalation_widens_one_call_in_any_session_and_never_past_the_ceiling(dsh):
    async with dsh(mode="read-only", ceiling={"mode": "workspace-write"}) as task:
        turn = asyncio.create_task(
            task.play(
                bash("touch past-the-ceiling", **WIDEST),
                bash("touch allowed", **WIDER),
                bash("touch afterwards"),
                SUBAGENT,
                *[Call("write", file_path=name, content="x", **WIDER) for name in ("one", "other")],
                Forever(Say("done")),
            )
        )
        action = (await decide(task, "once")).action
        assert (action.arguments["command"], action.mode) == ("touch allowed", "workspace-write")
        await allow_both(task)

        assert (await turn).completed
        assert await files(task) == ["allowed", "one", "other"]
        escalations = task.journal.of(EscalationDecided)
        assert [each.outcome for each in escalations] == ["rejected"] + ["allowed-once"] * 3
        assert escalations[-1].session != escalations[-2].session


async def test_a_new_file_mode_holds_from_the_next_call_of_the_same_turn(dsh):
    async with dsh(tools=[{"ask": "bash", "match": ": wait*"}]) as task:
        turn = asyncio.create_task(
            task.play(
                bash("touch first ~/first"),
                bash(": wait; touch ~/second"),
                SUBAGENT,
                bash(": wait; touch one"),
                bash(": wait; touch other"),
                Forever(Say("done")),
            )
        )
        for mode, waiting in (("danger-full-access", 1), ("read-only", 2)):
            approvals = await pending(task.switch, waiting)
            await task.switch.set_policy(task.switch.policy.model_copy(update={"mode": mode}), PERSON)
            for approval in approvals:
                await task.switch.answer(approval.id, answer("once"))

        assert (await turn).completed
        # `go` is the folder that confine.sh makes, in order to open it.
        assert (await files(task), await files(task, "/home/agent")) == (["first"], ["go", "second"])


async def test_what_dsh_waited_for_is_cancelled_when_it_dies(dsh):
    async with dsh(tools=[{"ask": "bash"}]) as task:
        turn = asyncio.create_task(task.play(Forever(bash("true"))))
        await pending(task.switch)
        await task.guest.kill_all()
        assert not (await turn).completed
        await pending(task.switch, 0)
        assert [each.outcome for each in task.switch.approvals] == ["cancelled"]


@pytest.mark.parametrize(("user", "home"), [("agent", "/home/agent"), ("root", "/root")])
async def test_tools_run_as_the_policys_user_with_variables_that_are_named_like_secrets(dsh, user, home):
    env = {"SERVICE_TOKEN": "a-placeholder", "SSL_CERT_FILE": "/a/bundle"}
    async with dsh(user=user, env=env) as task:
        show = 'echo "[$(id -un) $HOME $SERVICE_TOKEN $SSL_CERT_FILE $TASKCELL_PLACEHOLDER_KEY]"'
        turn = await task.play(bash(f"{show}; touch made /etc/outside"), Say("done"))

        assert turn.completed
        assert f"[{user} {home} a-placeholder /a/bundle ]" in task.seen()
        assert await files(task) == ["made"]
        assert "outside" not in await files(task, "/etc")
