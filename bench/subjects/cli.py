"""`taskcell list` from start to exit, as a shell runs it, with the local server up."""

import compileall
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import taskcell
import taskcell_api
from bench.history import store_history
from bench.rows import Figure
from bench.trial import Trial, interleaved
from taskcell.core.home import Home
from taskcell_api.client import Client
from tests.support.records import database
from tests.support.servers import cli_environment

_SHOWN = 20


def measure(trial: Trial) -> Iterator[Figure]:
    for package in (taskcell, taskcell_api):  # as installing does; an edit since then may have undone it
        compileall.compile_dir(package.__path__[0], quiet=2)
    home = Home(trial.folder / "home", Home.from_environment().cache)
    with database(home.root) as engine:
        newest = store_history(engine, 200, unfinished=0)[:_SHOWN]
    environment = cli_environment(home)

    def run(*command: str | Path) -> tuple[float, str]:
        began = time.perf_counter()
        done = subprocess.run(command, env=environment, capture_output=True)
        took = (time.perf_counter() - began) * 1000
        assert done.returncode == 0, done.stderr.decode()
        return took, done.stdout.decode()

    def listing() -> float:
        took, table = run(Path(sys.executable).with_name("taskcell"), "list")
        assert [line.split()[0] for line in table.splitlines()[1:]] == newest, table
        return took

    with Client(home) as client:
        try:  # the round that is not counted starts the server
            ours, python = interleaved(trial.size(30, 2), listing, lambda: run(sys.executable, "-c", "")[0])
        finally:
            client.shutdown()
    remark = f"Python alone starts in {statistics.median(python):.0f} ms"
    yield Figure("cli", statistics.median(ours), remark=remark)
