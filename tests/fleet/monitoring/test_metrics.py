"""The fleet's figures, from rows that are laid out by hand."""

import math
import time

import pytest
from prometheus_client import generate_latest
from sqlalchemy import event
from sqlmodel import Session

from taskcell.core.units import GIB
from taskcell.fleet.database import migrate, postgres_engine
from taskcell.fleet.monitoring.metrics import RECENT, FleetCollector
from taskcell.fleet.records import Records
from taskcell.fleet.scheduling.hosts import Hosts
from taskcell.fleet.tables.runs import HostRow, RunRow, SessionRow
from taskcell.fleet.tables.webhooks import DeliveryRow, WebhookRow
from tests.support.records import new_task
from tests.support.scrapes import samples_of

ODD_NAME = 'a"} 1\nforged{x="\\'


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.fast)])
def any_engine(request):
    if request.param == "sqlite":
        yield request.getfixturevalue("engine")
        return
    engine = postgres_engine(request.getfixturevalue("postgres").database())
    migrate(engine)
    yield engine
    engine.dispose()


def scrape(engine):
    return generate_latest(FleetCollector(engine, Hosts(engine, sender=None))).decode()


def add(engine, *rows):
    for row in rows:
        with Session(engine) as db, db.begin():
            db.add(row)


def add_run(engine, **columns):
    run = Records(engine).add(new_task()).run
    with Session(engine) as db, db.begin():
        db.get_one(RunRow, run).sqlmodel_update(columns)
    return run


def test_an_empty_fleet_shows_zeros(engine):
    samples = samples_of(scrape(engine))
    assert samples["runs_finished_total", "needs_review", "host_lost"] == 0
    assert samples["runs", "queued"] == samples["hosts", "lost"] == samples["queue_oldest_wait_seconds",] == 0
    assert math.isnan(samples["start_latency_seconds", "0.5"])


def test_the_figures_are_those_of_the_records(any_engine):
    engine, now = any_engine, int(time.time())
    usual = {"isolation": "x", "max_runs": 4, "lease_expires": now + 600}
    ended = {"state": "finished", "started": now - 60, "finished": now - 30}
    add(
        engine,
        HostRow(**usual, id="a", name=ODD_NAME, memory=64 * GIB),
        HostRow(**usual, id="b", draining=True),
        HostRow(**usual | {"lease_expires": now - 1}, id="c"),
        HostRow(**usual, id="gone", removed=True),
        WebhookRow(id="w", project="default", url="", events=[], ciphertext=b"", made_by={}, created=now),
    )
    for state, age in (("pending", 500), ("pending", 5), ("failed", 9000), ("delivered", 9000)):
        fields = {"webhook": "w", "event": "", "run": "", "body": b"", "tries": 1, "due": now}
        add(engine, DeliveryRow(**fields, id=f"{state}{age}", state=state, created=now - age))
    add_run(engine, created=now - 1000)
    add_run(engine, created=now - 5)
    running = add_run(engine, state="running", created=now - 9, started=now - 8)
    add(
        engine, SessionRow(id=running, project="default", host="a", lease_expires=now, runs=1, memory=5 * GIB)
    )
    add_run(engine, **ended, created=now - 62, outcome="pr")
    add_run(engine, **ended, created=now - 90, outcome="needs_review", reason="host_lost")
    add_run(engine, **ended, created=0, outcome="pr", attempt=2)
    add_run(engine, **ended | {"started": now - RECENT - 9}, created=0, outcome="pr")

    text = scrape(engine)
    samples = samples_of(text)
    expected = {
        ("runs", "queued"): 2,
        ("runs", "running"): 1,
        ("runs", "finished"): 4,
        ("runs_finished_total", "pr", ""): 3,
        ("runs_finished_total", "needs_review", "host_lost"): 1,
        ("start_latency_seconds", "0.5"): 2,
        ("start_latency_seconds", "1.0"): 30,
        ("hosts", "ready"): 1,
        ("hosts", "drained"): 1,
        ("hosts", "lost"): 1,
        ("host_up", "b", "b"): 1,
        ("host_ready", "b", "b"): 0,
        ("host_up", "c", "c"): 0,
        ("webhook_deliveries", "pending"): 2,
        ("webhook_deliveries", "failed"): 1,
        ("host_capacity_memory_bytes", "a", ODD_NAME): 64 * GIB,
        ("host_reserved_memory_bytes", "a", ODD_NAME): 5 * GIB,
        ("host_capacity_memory_bytes", "b", "b"): None,
        ("host_up", "gone", "gone"): None,
    }
    assert {name: samples.get(name) for name in expected} == expected
    later = time.time() - now + 1
    assert 1000 <= samples["queue_oldest_wait_seconds",] <= 1000 + later
    assert 500 <= samples["webhook_oldest_wait_seconds",] <= 500 + later
    assert "default" not in text


def test_no_query_reads_the_rows_of_past_runs(engine):
    asked = []
    event.listen(engine, "before_cursor_execute", lambda *call: asked.append(call[2:4]))
    scrape(engine)
    with engine.connect() as db:
        plans = [db.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", values).all() for sql, values in [*asked]]
    scans = [step.detail for plan in plans for step in plan if step.detail.startswith("SCAN run")]
    assert scans == ["SCAN run USING COVERING INDEX run_by_outcome"]
