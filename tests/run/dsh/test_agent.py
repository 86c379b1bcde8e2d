"""Real dsh in the fast lane. Only the model is scripted."""

import asyncio
import json

import pytest

from taskcell.core.errors import LogUnavailable, RunFailure
from taskcell.core.events.agent import EscalationDecided, SessionOpened, ToolCalled, ToolDecided
from taskcell.core.events.model import ModelRefused, ModelRequested, ModelResponded
from taskcell.core.providers import DEFAULT_MODEL, Model
from taskcell.gateway.faults import ATTEMPTS
from taskcell.gateway.transcript import request_body
from taskcell.run.dsh import DshWarmup, profile
from taskcell.run.dsh.sessions import session_lines
from taskcell.vm.guest import Command
from taskcell.vm.launcher import Launcher
from taskcell_api.scripted_model import Call, Forever, HalfStream, Hang, Say, Status
from tests.support.dsh import KEY, bash, dsh_in_guest

pytestmark = pytest.mark.fast

MODELS = [DEFAULT_MODEL, "anthropic/a-model-that-dsh-does-not-know", "openai/org/local:7b"]
BODY_FIELDS = {"model", "stream", "messages", "tools", "system", "max_tokens", "stream_options"}
DEEPSEEK_FIELDS = {"thinking", "output_config"}
TRANSPORT_HEADERS = {"host", "connection", "content-length", "content-type", "accept", "accept-encoding"}


@pytest.fixture
def dsh(vm_home, namespace_driver, images):
    return lambda **options: dsh_in_guest(Launcher(vm_home, namespace_driver, images), images, **options)


async def sh(guest, command):
    done = await guest.run(Command(["sh", "-c", command]))
    assert done.exit.code == 0, done
    return done.stdout.decode()


@pytest.mark.parametrize("model", MODELS)
async def test_each_provider_carries_a_turn_and_bounds_its_retries(dsh, model):
    async with dsh(model=model) as task:
        await task.guest.put("/workspace/sum.py", b"total = 1 - 1\n")
        turn = await task.play(
            Call("read", file_path="sum.py"),
            Status(429, retry_after=0),
            Call("edit", file_path="sum.py", old_string="-", new_string="+"),
            HalfStream(),
            bash("python3 -c 'import sum; print(\"total\", sum.total)'; env; cat /proc/*/environ"),
            Say("Fixed: 1 + 1 ☃"),
        )

        assert (turn.completed, turn.text, task.route.failure) == (True, "Fixed: 1 + 1 ☃", None)
        assert "total 2" in task.seen()
        assert KEY not in task.seen()
        assert KEY.encode() not in task.journal.everything()
        calls = task.journal.of(ToolCalled)
        assert [call.describe()[:16] for call in calls] == [
            "read: sum.py",
            "edit: sum.py",
            "bash: python3 -c",
        ]
        replies = [json.loads(task.journal.blobs[event.reply]) for event in task.journal.of(ModelResponded)]
        assert [call["id"] for reply in replies for call in reply["tool_calls"]] == [c.call for c in calls]

        last = task.scripted.requests[-1]
        assert request_body(task.journal.of(ModelRequested)[-1], task.journal.blobs.get) == last.body
        assert last.body["model"] == model.partition("/")[2]
        assert set(last.body) <= BODY_FIELDS | DEEPSEEK_FIELDS  # so no session log, and no list of plugins
        assert set(last.headers) - TRANSPORT_HEADERS in (
            {"user-agent", "x-api-key", "anthropic-version"},
            {"user-agent", "authorization"},
        )
        tools = [tool.get("function", tool)["name"] for tool in last.body["tools"]]
        assert "bash" in tools
        assert not [name for name in tools if "web" in name or "plugin" in name]
        assert not task.journal.of(ModelRefused)

        for steps, advice in [
            ([Status(401)], "_API_KEY"),
            ([Status(429, retry_after=0)] * ATTEMPTS, "rate limits"),
            ([Status(503, retry_after=0)] * (ATTEMPTS - 1) + [HalfStream()], "broke off"),
        ]:
            before = len(task.scripted.requests)
            turn = await task.play(*steps)
            assert not turn.completed
            assert "the script says to fail" in turn.error or "broke off" in turn.error
            assert len(task.scripted.requests) - before == len(steps)
            assert task.route.failure.code == "model_unavailable"
            assert advice in task.route.failure.message


async def test_tools_work_in_the_tasks_image_and_leave_nothing_in_the_workspace(dsh):
    async with dsh() as task:
        await task.guest.put("/workspace/AGENTS.md", b"Always spell it colour.\n")
        skill = b"---\nname: release\ndescription: How to cut a release here\n---\nTag it.\n"
        await task.guest.put("/workspace/.agents/skills/release/SKILL.md", skill)
        turn = await task.play(
            Call("write", file_path="/tmp/note", content="shared-tmp"),
            bash("cat /tmp/note; echo; command -v python3; touch $VIRTUAL_ENV/new ~/.cache/new"),
            bash("node --version"),
            bash(r"printf 'raw\377\376bytes'; seq 1 200000"),
            Call("grep", pattern="spell"),
            Say("done"),
        )

        assert turn.completed
        first = json.dumps(task.scripted.requests[0].body)
        assert "Always spell it colour." in first
        assert "How to cut a release here" in first
        assert "taskcell-warmup" not in first
        for expected in (
            r"shared-tmp\n/opt/venv/bin/python3",
            "node: command not found",
            "200000",
            "Found 1",
        ):
            assert expected in task.seen()
        assert await sh(task.guest, "ls -A /workspace") == ".agents\nAGENTS.md\n"
        assert await sh(task.guest, "ls /opt/venv/new ~/.cache/new")
        assert "warmup" not in await sh(task.guest, "ls /tmp")
        assert int((await sh(task.guest, "du -sm /run/taskcell")).split()[0]) < 10


async def test_the_file_mode_holds_for_subagents_and_is_not_escalated_with_nobody_to_ask(dsh):
    async with dsh(mode="read-only", approvals={"ask": False}) as task:
        escalate = {"sandbox_permissions": "danger-full-access", "justification": "I must write"}
        turn = await task.play(
            bash("touch by-bash"),
            Call("write", file_path="by-write", content="x"),
            bash("touch by-escalation", **escalate),
            Call("subagent", description="Write a file", prompt="Write a file."),
            # The subagent and its parent take these in either order.
            *[bash("touch by-either")] * 2,
            *[Say("done")] * 2,
            Forever(Say("done")),
        )
        assert turn.completed
        assert await sh(task.guest, "ls -A /workspace") == ""
        [escalation] = task.journal.of(EscalationDecided)
        assert (escalation.tool, escalation.outcome) == ("bash", "unavailable")
        assert "I must write" in escalation.describe()
        assert [opened.parent for opened in task.journal.of(SessionOpened)] == [None, task.agent.session]


async def test_the_log_holds_each_call_before_its_decision_and_all_of_the_session_file(dsh):
    async with dsh() as task:
        await task.play(bash("seq 1 2000"), Say("one"))
        await task.play(Say("two"))

        kinds = [type(event) for event in task.journal.of((ModelResponded, ToolCalled, ToolDecided))]
        assert kinds == [ModelResponded, ToolCalled, ToolDecided, ModelResponded, ModelResponded]
        assert max(len(event.model_dump_json()) for event in task.journal.events) < 2000
        rebuilt = session_lines(task.agent.session, task.journal.events, task.journal.blobs.get)
        await task.guest.run(Command(["sleep", "1"]))  # dsh writes its own copy a little later
        own = await sh(task.guest, f"cat ~/.dsh/sessions/*/{task.agent.session}/session.v4.jsonl")
        assert list(map(json.loads, rebuilt)) == list(map(json.loads, own.splitlines()))


@pytest.mark.parametrize("lost", [ToolCalled, ToolDecided])
async def test_no_tool_runs_once_the_log_cannot_be_written(dsh, lost):
    async with dsh() as task:
        task.journal.fails_on = lost
        with pytest.raises(LogUnavailable):
            await task.play(bash("touch ran"), Forever(bash("touch ran")))
        assert await sh(task.guest, "ls -A /workspace") == ""
        assert len(task.scripted.requests) == 1


async def test_a_command_cannot_pose_as_the_bridge_and_a_killed_dsh_ends_the_turn(dsh):
    client = (
        "import socket; s = socket.socket(socket.AF_UNIX); s.connect('/run/taskcell/bridge.sock'); "
        "print('answer', s.recv(9))"
    )
    async with dsh() as task:
        turn = await task.play(bash(f'python3 -c "{client}"'), Say("done"))
        assert turn.completed
        assert "answer b''" in task.seen()

        turn = asyncio.create_task(task.play(Hang()))
        while len(task.scripted.requests) < 3:
            await asyncio.sleep(0.02)
        await task.guest.kill_all()
        assert "dsh ended with exit code 137" in (await turn).error


@pytest.mark.parametrize("plugin", [None, b"export function apply() { throw new Error('broken') }"])
async def test_dsh_cannot_start_without_a_working_bridge(dsh, monkeypatch, plugin):
    model = Model.parse(DEFAULT_MODEL)
    files = {**profile.files(model, patience=1), "bridge.mjs": plugin}
    monkeypatch.setattr(
        profile, "files", lambda *_, **__: {name: text for name, text in files.items() if text}
    )

    with pytest.raises(RunFailure, match=r"dsh ended with exit code 1.*hostBridge"):
        async with dsh(warmup=DshWarmup(model)):
            pass
