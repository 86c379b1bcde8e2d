"""A check VM beside the work VM: whichever of them fails, the run ends truthfully and leaves neither."""

import asyncio
import os
import signal
from contextlib import asynccontextmanager, suppress

import pytest
from pydantic import SecretStr

from taskcell_api.scripted_model import Hang, Say, ScriptedModel
from tests.support.dsh import KEY, bash
from tests.support.repos import BUGGY, FIX, make_repo
from tests.support.vms import until, vmm_pid

pytestmark = pytest.mark.fast


@pytest.fixture
def dsh_task(fast_running, tmp_path):
    @asynccontextmanager
    async def start(*steps, **fields):
        repo = make_repo(tmp_path / "repo", BUGGY | {"deps.lock": str(tmp_path)})  # a layer of its own
        key = {"DEEPSEEK_API_KEY": SecretStr(KEY)}
        with ScriptedModel(steps) as model:
            fields |= {"prompt": "Fix it", "repo": str(repo), "model_url": model.url()}
            async with fast_running(credentials=key, **fields) as task:
                yield task, model

    return start


def vms_of(task):
    return list(task.site.home.vms.glob(f"{task.bundle.name}-*"))


async def test_a_check_that_cannot_start_on_the_base_stops_the_agents_start_and_costs_no_tokens(dsh_task):
    async with dsh_task(Say("Done."), check="no-such-runner") as (task, model):
        assert await task.ended() == ["setup_failed"]
    assert "cannot start on the base" in task.result.reasons[0].message
    assert (model.requests, vms_of(task)) == ([], [])


async def test_a_standby_that_fails_or_does_not_suit_the_change_is_replaced_within_the_runs_room(dsh_task):
    steps = bash("touch notes"), Say("First."), bash(f"{FIX}; echo >> deps.lock"), Say("Second.")
    setup = "ls ~/.cache/downloads; mkdir -p ~/.cache/downloads; touch ~/.cache/downloads/dep"
    check = "grep -q 'a + b' calc.py"
    async with dsh_task(*steps, check=check, setup=setup, may_change="deps.lock") as (task, _):
        # After those for the cache, the base and the work, the first standby finds its folder's name taken.
        obstacle, most = task.site.home.vms / f"{task.bundle.name}-4", 0
        obstacle.mkdir(parents=True)
        while not task.executing.done():
            most = max(most, len(vms_of(task)) - 1)
            await asyncio.sleep(0.01)
        obstacle.rmdir()
        assert await task.ended() == "pr"
    numbers = sorted(int(vm["vm"].rpartition("-")[2]) for vm in task.logged("vm.started"))
    assert (numbers, most, vms_of(task)) == ([1, 2, 3, 5, 6, 7], 2, [])
    assert sum("no check VM stands by" in notice["message"] for notice in task.logged("run.notice")) == 1
    assert task.logged("cache.missed") == [{"why": "the change touches deps.lock"}]


async def test_a_standby_that_dies_during_the_turn_is_replaced(dsh_task):
    wait = bash("until [ -e /tmp/go ]; do sleep 0.05; done")
    async with dsh_task(wait, bash(FIX), Say("Fixed."), check="grep -q 'a + b' calc.py") as (task, _):
        await until(lambda: task.door.state == "ready" and len(task.logged("vm.started")) == 3)
        os.kill(vmm_pid(task.site.home.vms / f"{task.bundle.name}-3"), signal.SIGKILL)
        await task.shell("touch /tmp/go")
        assert await task.ended() == "pr"
    assert (len(task.logged("vm.started")), vms_of(task)) == (4, [])


async def test_an_aborted_run_leaves_no_standby(dsh_task):
    with suppress(asyncio.CancelledError):
        async with dsh_task(Hang(), check="true") as (task, _):
            await until(lambda: any(vm.name.endswith("-3") for vm in vms_of(task)))
            task.executing.cancel()
    assert task.executing.cancelled()
    assert vms_of(task) == []
