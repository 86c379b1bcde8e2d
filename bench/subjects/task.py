"""The demo's task, from its submission to its sealed bundle, beside its agent turn and checks alone.

The model is scripted and answers at once, so that nothing pads either side. The baseline is the sum of the
check on the base, the turn and the check on the change. A task runs the first of these beside its agent's
start, so the remark also gives the ratio to the other two.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from importlib import resources
from itertools import count
from pathlib import Path
from statistics import median

from pydantic import SecretStr

from bench.profiles import Profile, moments, print_profile, steps_between
from bench.rows import Figure
from bench.trial import Trial, interleaved
from taskcell.core.home import Home
from taskcell.core.ids import new_id
from taskcell.core.result import Outcome
from taskcell.core.task import TaskSpec
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.workbench import Workbench
from taskcell.proof import read_entries, verify
from taskcell.run.guests.workspace import Workspace
from taskcell.vm.driver import Driver
from taskcell.vm.guest import Command, Guest
from taskcell.vm.launcher import Launcher
from taskcell.vm.select import choose_driver
from taskcell_api.cli.demo import CHECK, PROMPT, SCRIPT
from taskcell_api.client import Client
from taskcell_api.scripted_model import ScriptedModel
from tests.support.dsh import KEY, dsh_in_guest
from tests.support.repos import git, make_repo
from tests.support.servers import running_server
from tests.support.vms import request_for

_EXAMPLE = resources.files("taskcell_api.cli.demo") / "example-repo"
_FILES = {name: (_EXAMPLE / name).read_text() for name in ("pages.py", "test_pages.py")}
_BASE_CHECK, _TURN, _CHECK = "the check on the base", "the agent's turn", "the check on the change"


def measure(trial: Trial) -> Iterator[Figure]:
    home = Home(trial.folder / "bare", Home.from_environment().cache)
    driver = choose_driver(home)
    with running_server(trial.folder, "vm") as server:
        yield compare(trial, server.client, home, driver)


def compare(trial: Trial, client: Client, home: Home, driver: Driver) -> Figure:
    wholes: list[Profile] = []
    bares: list[Profile] = []
    numbers = count()

    def repository() -> Path:
        """A new one each time, so that no mirror has it."""
        return make_repo(trial.folder / f"repository-{next(numbers)}", _FILES)

    def whole() -> float:
        wholes.append(_whole_task(client, repository()))
        return sum(wholes[-1].values())

    def bare() -> float:
        bares.append(asyncio.run(_turn_and_checks(Launcher(home, driver), repository(), trial.folder)))
        return sum(bares[-1].values())

    value, baseline = map(median, interleaved(trial.size(5, 1), whole, bare))
    print_profile(trial, "the task", wholes[1:])
    print_profile(trial, "its turn and checks alone", bares[1:])
    in_line = median(profile[_TURN] + profile[_CHECK] for profile in bares[1:])
    remark = f"{driver.isolation.name}, no pool; {value / in_line:.2f} times the turn and last check only"
    return Figure("task", value, baseline, remark)


def _whole_task(client: Client, repository: Path) -> Profile:
    with ScriptedModel(SCRIPT) as model:
        spec = TaskSpec(prompt=PROMPT, repo=str(repository), check=(CHECK,), model_url=model.url())
        submitted = time.time()
        result = client.wait(
            client.submit(spec, None, dict.fromkeys(spec.credentials, SecretStr(KEY))).id
        ).result
        answered = time.time()
    assert result is not None
    assert result.outcome is Outcome.PR, result.reasons
    assert git(repository, "rev-parse", result.branch) == result.commit
    assert verify(Path(result.bundle), client.key().encode()).ok
    entries = list(read_entries(Path(result.bundle)))
    checks = [entry.data for entry in entries if entry.type == "check.finished"]
    assert [check["stage"] for check in checks] == ["base", "change"], "the baseline runs just these two"

    [checked] = moments(entries, "check.finished", stage="change")
    ends = {
        "admitting and queueing": moments(entries, "run.started")[0],
        "fetching the base": moments(entries, "phase.started")[0],
        "restoring the work VM, beside the base's": moments(entries, "vm.started", role="work")[0],
        f"checking out, starting dsh, and {_BASE_CHECK}": moments(entries, "turn.prompted")[0],
        _TURN: moments(entries, "agent.event")[-1],
        "taking and reading the change": moments(entries, "change.taken")[0],
        "checking out the change in the check VM": checked - result.checks[0].seconds,
        _CHECK: checked,
        "its reports, ending VMs, the verdict": moments(entries, "phase.started", phase="deliver")[0],
        "delivering": moments(entries, "run.ended")[0],
        "sealing and answering": answered,
    }
    return steps_between(submitted, ends)


async def _turn_and_checks(launcher: Launcher, repository: Path, folder: Path) -> Profile:
    """One after another, each in a guest of its own that has the repository, with no witness and no log."""
    images = await launcher.images(print)
    bench = Workbench(folder / new_id(), git(repository, "rev-parse", "HEAD"))
    await LocalRepository(repository).fetch(bench)
    check, profile = Command(("/bin/sh", "-c", CHECK), env=images.root.env), {}
    async with AsyncExitStack() as guests:
        dsh = await guests.enter_async_context(dsh_in_guest(launcher, images))
        before, after = [
            (await guests.enter_async_context(launcher.launch(request_for(images)))).guest for _ in range(2)
        ]
        for guest in (dsh.guest, before, after):
            await Workspace(guest, bench, "agent").receive(None, "main")

        started = time.monotonic()
        failed = await before.run(check)
        profile[_BASE_CHECK], started = time.monotonic() - started, time.monotonic()
        turn = await dsh.play(*SCRIPT)
        profile[_TURN] = time.monotonic() - started
        await _copy("/workspace/pages.py", dsh.guest, after)
        started = time.monotonic()
        passed = await after.run(check)
        profile[_CHECK] = time.monotonic() - started
    assert (failed.exit.code, turn.completed, passed.exit.code) == (1, True, 0), (failed, turn, passed)
    bench.remove()
    return profile


async def _copy(path: str, source: Guest, target: Guest) -> None:
    await target.put(path, source.get(path, limit=2**20))
