"""However a run is cut short, it ends with the right reason, a bundle and nothing left over."""

import os
import signal
from pathlib import Path

import pytest

from taskcell_api.scripted_model import Forever, HalfStream, Hang, Status
from tests.support.commands import read_until
from tests.support.dsh import bash
from tests.support.lanes import in_both_lanes, long_in_a_vm
from tests.support.repos import FIX, branches
from tests.support.servers import eventually
from tests.support.tasks import scripted
from tests.support.vms import vmm_pid


def kept(ended):
    return "+    return a + b" in (ended.bundle / "change.patch").read_text()


@long_in_a_vm()
def test_ctrl_c_in_the_middle_of_a_turn_keeps_the_work(tasks):
    with (
        scripted(bash(FIX), Hang()) as (model, flags, env),
        tasks.start(tasks.repo(), "Fix it", "--check", "true", *flags, env=env) as process,
    ):
        eventually(lambda: len(model.requests) == 2, 800)
        vms = tasks.server.home.vms
        eventually(lambda: len(list(vms.glob("*/vmm.pid"))) == 2)  # a check VM stands by
        vmms = [vmm_pid(folder) for folder in vms.glob("*/")]
        process.send_signal(signal.SIGINT)
        ended = tasks.finish(process)
    assert ended.verdict == ["cancelled"]
    assert kept(ended)
    assert not any(Path(f"/proc/{vmm}").exists() for vmm in vmms)


def test_a_killed_vmm_is_named(tasks):
    with tasks.start(tasks.repo(), "--command", "sleep 600", "--check", "true") as process:
        read_until(process.stderr, "agent")
        os.kill(tasks.vmm_pid(), signal.SIGKILL)
        ended = tasks.finish(process)
    assert ended.verdict == ["vm_failed"]
    assert "killed by signal 9" in ended.messages


@pytest.mark.parametrize(
    ("tasks", "limit", "command"),
    [
        *in_both_lanes("memory", "tail /dev/zero"),
        *in_both_lanes("disk", "cat /dev/zero > /tmp/filler", vm_is_long=True),
    ],
    indirect=["tasks"],
)
def test_a_guest_that_runs_short_says_which_limit_to_raise(tasks, limit, command):
    policy = tasks.policy(limits={"cpus": 1, "memory": "256MiB", "disk": "64MiB"})
    ended = tasks.run(tasks.repo(), "--command", command, "--policy", policy)
    assert ended.verdict == ["vm_failed", "agent_failed"]
    assert f"limits.{limit}" in ended.messages


@pytest.mark.fast
def test_a_timeout_keeps_the_work_and_the_output_so_far(fast_tasks):
    command = rf"{FIX}; printf 'so far \377'; setsid sleep 600 & sleep 600"
    ended = fast_tasks.run(fast_tasks.repo(), "--command", command, "--timeout", "8s", "--check", "true")
    assert (ended.verdict, ended.output("agent")) == (["timeout"], "so far \ufffd")
    assert kept(ended)


@pytest.mark.fast
def test_a_failing_command_keeps_its_work_and_both_ends_of_its_output(fast_tasks):
    repo = fast_tasks.repo()
    ended = fast_tasks.run(repo, "--command", f"{FIX}; echo first; seq 500000; exit 9", "--check", "true")
    output = ended.output("agent")
    assert (ended.verdict, branches(repo)) == (["agent_failed"], ["main"])
    assert (output[:6], "taskcell cut" in output, output[-7:]) == ("first\n", True, "500000\n")
    assert kept(ended)


@pytest.mark.fast
@pytest.mark.parametrize(
    ("fault", "words"),
    [(Status(401), "DEEPSEEK_API_KEY"), (Status(429, retry_after=0), "429"), (HalfStream(), "")],
    ids=["401", "429", "half a stream"],
)
def test_a_model_that_keeps_failing_is_unavailable(fast_tasks, fault, words):
    with scripted(bash(FIX), Forever(fault)) as (_, flags, env):
        ended = fast_tasks.run(fast_tasks.repo(), "Fix it", "--check", "true", *flags, env=env)
    assert ended.verdict == ["model_unavailable"]
    assert words in ended.messages
    assert kept(ended)


@pytest.mark.fast
def test_a_policy_that_requires_full_enforcement_starts_no_vm_without_it(fast_tasks):
    ended = fast_tasks.run(
        fast_tasks.repo(), "--command", FIX, "--policy", fast_tasks.policy(enforcement="full")
    )
    assert (ended.verdict, ended.logged("vm.started")) == (["vm_failed"], [])
