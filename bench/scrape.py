"""Times a scrape: `python -m bench.scrape [URL of an empty PostgreSQL database]`."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from prometheus_client import generate_latest
from sqlalchemy import insert

from taskcell.fleet.database import migrate, postgres_engine, sqlite_engine
from taskcell.fleet.monitoring.metrics import FleetCollector
from taskcell.fleet.scheduling.hosts import Hosts
from taskcell.fleet.tables.runs import HostRow, RunRow, TaskRow

TASKS, QUEUED, HOSTS = 100_000, 1000, 100


def fill(engine):
    """A task a second until now, each with a result of 2 KB."""
    now, tasks, runs = time.time(), [], []
    for age in range(TASKS):
        shared = {"project": "default", "created": now - age}
        documents = {"principal": {}, "spec": {}, "policy": {}, "base": {}}
        tasks.append(shared | documents | {"id": str(age), "latest_run": f"{age}-1"})
        run = shared | {"id": f"{age}-1", "task": str(age), "attempt": 1, "state": "queued"}
        ended = {"state": "finished", "outcome": "pr", "result": {"text": "x" * 2000}}
        runs.append(
            run if age >= TASKS - QUEUED else run | ended | {"started": now - age, "finished": now - age}
        )
    hosts = [{"id": str(n), "isolation": "x", "max_runs": 8, "lease_expires": now} for n in range(HOSTS)]
    with engine.begin() as db:
        for table, rows in (
            (HostRow, hosts),
            (TaskRow, tasks),
            (RunRow, runs[:-QUEUED]),
            (RunRow, runs[-QUEUED:]),
        ):
            db.execute(insert(table), rows)
    if engine.dialect.name == "postgresql":  # as autovacuum would have
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
            db.exec_driver_sql("VACUUM ANALYZE")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        engine = (
            postgres_engine(sys.argv[1], 600) if sys.argv[1:] else sqlite_engine(Path(folder, "tasks.db"))
        )
        migrate(engine)
        fill(engine)
        seconds = []
        for _ in range(21):
            began = time.perf_counter()
            text = generate_latest(FleetCollector(engine, Hosts(engine, sender=None)))
            seconds.append(time.perf_counter() - began)
        print(f"{engine.dialect.name}: median {statistics.median(seconds) * 1000:.0f} ms,", end=" ")
        print(f"least {min(seconds) * 1000:.0f} ms, {len(text)} bytes")
