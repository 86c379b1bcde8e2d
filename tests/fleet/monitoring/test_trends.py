"""The plots' figures, from rows that are laid out by hand."""

import pytest
from sqlmodel import Session

from taskcell.fleet.monitoring import trends as module
from taskcell.fleet.monitoring.trends import trends
from taskcell.fleet.records import Records
from taskcell.fleet.tables.runs import RunRow
from tests.support.records import new_task


@pytest.fixture(autouse=True)
def four_periods_from_1000(monkeypatch):
    monkeypatch.setattr(module, "now", lambda connection: 1350)


def add(engine, created, *runs, project="default"):
    task = Records(engine).add(new_task(project=project)).id
    with Session(engine) as db, db.begin():
        for attempt, columns in enumerate(runs, 1):
            state = "finished" if "finished" in columns else "running" if "started" in columns else "queued"
            row = {"task": task, "attempt": attempt, "state": state, "project": project, "created": created}
            db.merge(RunRow(id=f"{task}-{attempt}", **row, **columns))


def ran(started, finished, outcome="pr", **more):
    return {"started": started, "finished": finished, "outcome": outcome, **more}


def figures(engine, project=None):
    return [(each.depth, each.waits, each.outcomes) for each in trends(engine, project, 100, 4).periods]


def test_each_period_has_its_peak_depth_its_waits_and_its_outcomes(either_engine):
    engine = either_engine
    add(engine, 500, ran(510, 600))
    add(engine, 900, ran(950, 1010, "report"))
    add(engine, 900, ran(1020, 1150))
    add(engine, 1010, ran(1015, 1160, "needs_review"))
    add(engine, 1030, ran(1031, 1032, "needs_review", cancelled=True))
    add(engine, 1210, {"started": 1450})  # by a clock that is ahead
    add(engine, 1220, {}, project="other")
    assert figures(engine) == [
        (2, [5, 120], {"report": 1, "needs_review": 1}),
        (0, [], {"pr": 1, "needs_review": 1}),
        (2, [], {}),
        (2, [240], {}),
    ]
    assert figures(engine, "other") == [(0, [], {}), (0, [], {}), (1, [], {}), (1, [], {})]
    found = trends(engine, None, 100, 4)
    assert (found.queued, found.running, found.unread) == (1, 1, 0)
    assert (found.whole.wait(0.5), found.whole.wait(0.95), found.whole.outcomes.total()) == (120, 240, 4)


def test_a_retry_waits_from_its_predecessors_end_and_the_task_counts_once(engine):
    add(engine, 1000, ran(1001, 1250, "needs_review"), ran(1260, 1310))
    assert figures(engine) == [(1, [1], {}), (0, [], {}), (1, [], {}), (0, [], {"pr": 1})]


def test_a_deciding_run_waits_only_after_its_attempts_and_gives_the_outcome(engine):
    add(engine, 1000, ran(1001, 1110, slot=1), ran(1002, 1210, slot=2), ran(1211, 1310, "report"))
    add(engine, 1000, ran(1000, 1005, slot=1), {"started": 1000, "slot": 2}, {"held": True})
    assert figures(engine) == [(2, [0, 1], {}), (0, [], {}), (1, [], {}), (0, [], {"report": 1})]
    assert trends(engine, None, 100, 4).queued == 0


def test_past_the_bound_the_oldest_periods_are_left_out_and_the_rest_are_exact(engine, monkeypatch):
    for created in (1010, 1110, 1120, 1210, 1310):
        add(engine, created, ran(created + 1, created + 2))
    everything = figures(engine)
    monkeypatch.setattr(module, "MOST_RUNS", 3)
    assert figures(engine) == everything[2:]
    assert trends(engine, None, 100, 4).unread == 2
