"""Runs many short tasks on one worker of a real fleet, and fails unless what the worker holds stays flat."""

import argparse
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import astuple, dataclass, fields
from functools import partial
from pathlib import Path

import psutil
from pydantic import SecretStr

from bench.environment import set_environment
from bench.report import hardware
from taskcell.core.task import TaskSpec
from taskcell.core.units import MIB
from taskcell_api.client import Client
from taskcell_api.scripted_model import Forever, Say, ScriptedModel
from tests.support.buckets import Minio
from tests.support.dsh import KEY
from tests.support.fleets import Node, running_fleet
from tests.support.postgres import running_postgres
from tests.support.repos import make_repo
from tests.support.servers import eventually

AT_ONCE = 3
ROUNDS = 10  # the first one fills caches and connection pools, and growth is counted from its end
_SETTLING = 6  # seconds from a round's last result until its runs are put away
_RECENT = 7 * 60  # seconds: a bundle stays for five minutes, and then until the worker next tidies
_SLACK = {"memory": 0.1, "descriptors": 8, "threads": 8, "children": 0, "disk": 1}  # memory: as a share


@dataclass(frozen=True)
class Sample:
    tasks: int
    memory: float  # resident MiB
    descriptors: int
    threads: int
    children: int
    disk: float  # MiB in the worker's home, but for the bundles that are counted in `recent`
    recent: float  # MiB of the bundles that a worker keeps for some minutes, for those who follow their logs


def soak(folder: Path, lane: str, tasks: int) -> Iterator[Sample]:
    """The idle worker after each round. At the end, it must let go of the recent bundles too."""
    with ExitStack() as stack:
        postgres = stack.enter_context(running_postgres(folder / "postgres"))
        minio = Minio(folder)
        minio.start()
        stack.callback(minio.stop)
        model = stack.enter_context(ScriptedModel([Forever(Say("The word is wrong."))]))
        fleet = stack.enter_context(
            running_fleet(folder, postgres, minio, lane, apis=1, workers=1, flags=("--runs", str(AT_ONCE)))
        )
        run = partial(_run, fleet.client(), make_repo(folder / "repo", {"word": "wrong\n"}), model)
        threads = stack.enter_context(ThreadPoolExecutor(AT_ONCE + 1))
        ends = [tasks * number // ROUNDS for number in range(ROUNDS + 1)]
        for first, end in itertools.pairwise(ends):
            list(threads.map(run, range(first, end)))
            time.sleep(_SETTLING)
            yield _sample(fleet.workers[0], end)
        eventually(lambda: not any(fleet.workers[0].home.bundles.iterdir()), _RECENT, 5)


def growth(samples: Sequence[Sample]) -> list[str]:
    """What has not stayed flat. The least of the last three samples leaves out what merely comes and goes."""
    grown = []
    for name, slack in _SLACK.items():
        first, last = getattr(samples[0], name), min(getattr(each, name) for each in samples[-3:])
        if last - first > (slack * first if name == "memory" else slack):
            grown.append(f"{name} grew from {first:g} to {last:g}")
    return grown


def _run(client: Client, repo: Path, model: ScriptedModel, number: int) -> None:
    """Of every ten tasks, one is dsh's with the scripted model, one fails its check and one times out."""
    fix = f"echo right {number} > word"
    settings, expected = {
        0: ({"prompt": "What is wrong?", "report": True, "model_url": model.url()}, "report"),
        1: ({"command": fix, "check": ("false",)}, "checks_failed"),
        2: ({"command": "sleep 600", "timeout": "3s"}, "timeout"),
    }.get(number % 10, ({"command": fix, "check": ("grep -q right word",)}, "pr"))
    keys = {"DEEPSEEK_API_KEY": SecretStr(KEY)} if "prompt" in settings else {}
    task = client.submit(TaskSpec(repo=str(repo), **settings), credentials=keys)
    result = client.wait(task.id, collect=False).result
    if expected not in (result.outcome, *(reason.code for reason in result.reasons)):
        raise RuntimeError(f"Task {number} should have ended in {expected}: {result}")


def _sample(worker: Node, tasks: int) -> Sample:
    process, since = psutil.Process(worker.process.pid), time.time() - _RECENT
    whole, recent = 0.0, 0.0
    for path, stat in _walk(worker.home.root):
        whole += (size := stat.st_blocks * 512 / MIB)
        recent += size * (path.is_relative_to(worker.home.root / "bundles") and stat.st_mtime > since)
    return Sample(
        tasks=tasks,
        memory=round(process.memory_info().rss / MIB, 1),
        descriptors=process.num_fds(),
        threads=process.num_threads(),
        children=len(process.children(recursive=True)),
        disk=round(whole - recent, 2),
        recent=round(recent, 2),
    )


def _walk(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for top, folders, files in os.walk(folder):
        for path in (Path(top, name) for name in folders + files):
            with suppress(FileNotFoundError):  # tidied away meanwhile
                yield path, path.lstat()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.soak", description=__doc__)
    parser.add_argument("--tasks", type=int, default=500, help="default: %(default)s")
    parser.add_argument("--lane", choices=("vm", "fast"), default="vm", help="default: real guests")
    options = parser.parse_args()
    set_environment()
    print(hardware(), "".join(f"{field.name:>12}" for field in fields(Sample)), sep="\n")
    samples, began = [], time.monotonic()
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        for sample in soak(Path(folder), options.lane, options.tasks):
            samples.append(sample)
            print("".join(f"{value:>12g}" for value in astuple(sample)), flush=True)
    grown = growth(samples)
    print(f"{'; '.join(grown) or 'All stayed flat'}, in {time.monotonic() - began:.0f} s.")
    return 1 if grown else 0


if __name__ == "__main__":
    sys.exit(main())
