"""Times the list's queries: `python -m tests.fleet.measure_listing [URL of an empty PostgreSQL database]`."""

import statistics
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

from sqlalchemy import insert

from taskcell.core.result import Outcome
from taskcell.fleet.listing import Listing, TaskFilter
from taskcell.fleet.tables.runs import RunRow, TaskRow
from taskcell.fleet.views import State
from tests.support.records import database, new_task, result_of

TASKS = 100_000
FILTERS = {
    "none": TaskFilter(),
    "running": TaskFilter(state=State.RUNNING),
    "queued (none are)": TaskFilter(state=State.QUEUED),
    "finished": TaskFilter(state=State.FINISHED),
    "unsettled": TaskFilter(unsettled=True),
    "one repository": TaskFilter(repository="/7"),
    "report (none are)": TaskFilter(outcome=Outcome.REPORT),
}


def fill(engine):
    """In 100 repositories. A fifth need review, and the newest 20 are running."""
    usual, tasks, runs = new_task(), [], []
    documents = {name: getattr(usual, name).model_dump(mode="json") for name in ("principal", "spec", "base")}
    result = result_of("a-1").model_dump(mode="json")
    for age in range(TASKS):
        shared, run = {"project": "default", "created": 1e9 - age}, f"t{age}-1"
        own = {"id": f"t{age}", "latest_run": run, "repository": f"/{age % 100}", "policy": {}}
        tasks.append(shared | documents | own)
        ending = {"state": "finished", "outcome": "pr" if age % 5 else "needs_review", "result": result}
        going = {"state": "running", "outcome": None, "result": None}
        runs.append(shared | {"id": run, "task": f"t{age}", "attempt": 1} | (going if age < 20 else ending))
    with engine.begin() as db:
        db.execute(insert(TaskRow), tasks)
        db.execute(insert(RunRow), runs)
        if engine.dialect.name == "postgresql":  # as autovacuum would have
            db.exec_driver_sql("ANALYZE")


def measure(url):
    with tempfile.TemporaryDirectory() as folder, database(Path(folder), url) as engine:
        fill(engine)
        for name, only in FILTERS.items():
            seconds = timeit.repeat(
                partial(Listing(engine).page, "default", None, 50, only), number=1, repeat=9
            )
            print(f"{engine.dialect.name}, {name}: median {statistics.median(seconds) * 1000:.0f} ms")


if __name__ == "__main__":
    measure(sys.argv[1] if sys.argv[1:] else None)
