"""Queue depth, start latency and outcomes over time, from the run table alone."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy
from sqlalchemy import Engine
from sqlmodel import col

from taskcell.fleet.database import now
from taskcell.fleet.tables.runs import RunRow
from taskcell.fleet.views import State

MOST_RUNS = 100_000  # finished ones that are read; the projects' quotas bound the unfinished


class _Run(NamedTuple):
    task: str
    attempt: int
    slot: int | None
    held: bool
    cancelled: bool
    created: float
    started: float | None
    finished: float | None
    outcome: str | None


@dataclass
class Period:
    start: datetime
    depth: int = 0  # the most runs that waited at once
    waits: list[float] = field(default_factory=list)  # of the tasks that started, in seconds, shortest first
    outcomes: Counter[str] = field(default_factory=Counter)  # of the tasks that finished

    def wait(self, quantile: float) -> float | None:
        """By nearest rank, as the metrics have it."""
        return self.waits[math.ceil(quantile * len(self.waits)) - 1] if self.waits else None


@dataclass(frozen=True)
class Trends:
    periods: tuple[Period, ...]  # oldest first; the last is still under way
    unread: int  # periods before those, which lie beyond `MOST_RUNS`
    queued: int
    running: int

    @property
    def whole(self) -> Period:
        return Period(
            self.periods[0].start,
            max(period.depth for period in self.periods),
            sorted(wait for period in self.periods for wait in period.waits),
            sum((period.outcomes for period in self.periods), Counter()),
        )


def trends(engine: Engine, project: str | None, step: int, count: int) -> Trends:
    """`count` periods of `step` seconds, for one project or for all. Blocks."""
    query = sqlalchemy.select(*(getattr(RunRow, name) for name in _Run._fields))
    if project is not None:
        query = query.where(col(RunRow.project) == project)
    with engine.connect() as connection:
        last = int(now(connection) // step)
        first = wanted = last - count + 1
        # In this order, a run that ends meanwhile is read twice and not missed.
        unfinished = connection.execute(
            query.where(col(RunRow.state).in_((State.QUEUED, State.RUNNING)))
        ).all()
        recent = query.where(col(RunRow.finished) >= first * step).order_by(col(RunRow.finished).desc())
        finished = connection.execute(recent.limit(MOST_RUNS + 1)).all()
    # A run leaves its marks before it finishes, so every period after the oldest one read is exact.
    if len(finished) > MOST_RUNS:
        first = min(int(finished[-1].finished // step) + 1, last)
    runs = list({(row.task, row.attempt): _Run(*row) for row in (*unfinished, *finished)}.values())
    return Trends(
        periods=_periods(runs, first * step, step, last - first + 1),
        unread=first - wanted,
        queued=sum(run.started is None and run.finished is None and not run.held for run in runs),
        running=sum(run.started is not None and run.finished is None for run in runs),
    )


def _periods(runs: Sequence[_Run], since: float, step: int, count: int) -> tuple[Period, ...]:
    periods = tuple(Period(datetime.fromtimestamp(since + index * step, UTC)) for index in range(count))

    def index_of(moment: float) -> int:
        return min(int((moment - since) // step), count - 1)  # a host's clock may be ahead

    tasks = defaultdict[str, list[_Run]](list)
    for run in runs:
        tasks[run.task].append(run)
        # A retry has its task's time, and a run that was cancelled went ahead of the queue.
        if run.attempt == 1 and not run.cancelled and run.started is not None and run.started >= since:
            periods[index_of(run.started)].waits.append(max(run.started - run.created, 0))
    for own in tasks.values():
        latest = max((run for run in own if run.slot is None), key=lambda run: run.attempt, default=None)
        if latest and latest.outcome and latest.finished is not None and latest.finished >= since:
            periods[index_of(latest.finished)].outcomes[latest.outcome] += 1

    changes = defaultdict[int, list[int]](list)
    for moment, change in sorted(change for own in tasks.values() for change in _queueing(own)):
        changes[max(index_of(moment), -1)].append(change)
    depth = sum(changes[-1])
    for index, period in enumerate(periods):
        period.waits.sort()
        period.depth = depth
        for change in changes[index]:
            depth += change
            period.depth = max(period.depth, depth)
    return periods


def _queueing(runs: Sequence[_Run]) -> Iterator[tuple[float, int]]:
    """When each of a task's runs joined the queue and left it. One joins when those it follows have ended."""
    for run in runs:
        followed = (
            other.finished or 0
            for other in runs
            if (other.slot == run.slot and other.attempt < run.attempt) or (other.slot and not run.slot)
        )
        joined, left = max((run.created, *followed)), run.started or run.finished
        if not run.held and (left is None or left > joined):
            yield joined, 1
            if left is not None:
                yield left, -1
