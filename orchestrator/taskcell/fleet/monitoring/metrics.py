"""The fleet's figures, as Prometheus metrics. They come from the database, so every node gives the same.

Any reader of any project may see them, so no label names a project or a task. Only the count of runs looks
at the whole history, and that reads one index.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from sqlalchemy import Engine, func
from sqlmodel import Session, col, select

from taskcell.core.reasons import ReasonCode
from taskcell.core.result import Outcome
from taskcell.fleet.database import now
from taskcell.fleet.scheduling.hosts import Hosts
from taskcell.fleet.tables.runs import RunRow
from taskcell.fleet.tables.webhooks import DeliveryRow
from taskcell.fleet.views import HostState, HostView, State
from taskcell.fleet.webhooks.views import DeliveryState

RECENT = 600  # seconds; the window of the start latency

_MOST_HOSTS = 10_000
_QUANTILES = (0.5, 0.9, 0.99, 1.0)
_RESOURCES = {"runs": "runs", "cpus": "cpus", "memory": "memory_bytes", "disk": "disk_bytes"}
# Shown as 0 before the first, which Prometheus would otherwise not count as an increase.
_ENDINGS = (
    (Outcome.PR, ""),
    (Outcome.REPORT, ""),
    *((Outcome.NEEDS_REVIEW, code) for code in ReasonCode),
)


class FleetCollector:
    """`collect` blocks."""

    def __init__(self, engine: Engine, hosts: Hosts) -> None:
        self._engine = engine
        self._hosts = hosts

    def collect(self) -> Iterable[Metric]:
        hosts = self._hosts.page(None, _MOST_HOSTS).hosts
        with Session(self._engine) as db:
            moment = now(db.connection())
            return [*_runs(db), *_waits(db, moment), *_hosts(hosts), *_webhooks(db, moment)]


def _runs(db: Session) -> Iterator[Metric]:
    kind = col(RunRow.state), col(RunRow.outcome), col(RunRow.reason)
    states = Counter[str](dict.fromkeys(State, 0))
    endings = Counter[tuple[str, str]](dict.fromkeys(_ENDINGS, 0))
    for state, outcome, reason, count in db.exec(select(*kind, func.count()).group_by(*kind)):
        states[state] += count
        if outcome is not None:
            endings[outcome, reason or ""] += count
    held = select(func.count()).where(RunRow.state == State.QUEUED, col(RunRow.held))
    states[State.QUEUED] -= db.exec(held).one()  # they wait for their attempts, and not for room
    yield _gauges("runs", "Runs, sandboxes included. Those queued are the queue's depth.", "state", states)
    finished = CounterMetricFamily(
        "taskcell_runs_finished", "Finished runs, by their first reason.", labels=("outcome", "reason")
    )
    for labels, count in endings.items():
        finished.add_metric(labels, count)
    yield finished


def _waits(db: Session, moment: float) -> Iterator[Metric]:
    waiting = RunRow.state == State.QUEUED, ~col(RunRow.held)
    oldest = db.exec(select(func.min(RunRow.created)).where(*waiting)).one()
    yield _age("queue_oldest_wait_seconds", "Since the oldest queued task was submitted.", oldest, moment)
    # A retry has its task's time, and a run that was cancelled went ahead of the queue.
    query = select(col(RunRow.started) - col(RunRow.created)).where(
        col(RunRow.started) >= moment - RECENT, RunRow.attempt == 1, ~col(RunRow.cancelled)
    )
    # Two queries, so that each has an index to itself.
    sources = (col(RunRow.finished) >= moment - RECENT, col(RunRow.state) == State.RUNNING)
    waits = sorted(max(wait or 0, 0) for source in sources for wait in db.exec(query.where(source)))
    quantiles = {str(q): waits[math.ceil(q * len(waits)) - 1] if waits else math.nan for q in _QUANTILES}
    meaning = "From submission until a worker began, for tasks begun in the last ten minutes."
    yield _gauges("start_latency_seconds", meaning, "quantile", quantiles)


def _hosts(hosts: Sequence[HostView]) -> Iterator[Metric]:
    states = Counter(host.state for host in hosts)
    shown = {state: states[state] for state in get_args(HostState) if state != "removed"}
    yield _gauges("hosts", "Enrolled hosts.", "state", shown)
    up = {host: int(host.state not in ("lost", "stopped")) for host in hosts}
    yield _per_host("up", "Whether its lease is in force.", up)
    ready = {host: int(host.state == "ready") for host in hosts}
    yield _per_host("ready", "Whether it takes new work.", ready)
    for field, unit in _RESOURCES.items():
        capacity = {host: getattr(host.capacity, field) for host in hosts}
        yield _per_host(f"capacity_{unit}", "What it offers; absent if there is no limit.", capacity)
        reserved = {host: getattr(host.reserved, field) for host in hosts}
        yield _per_host(f"reserved_{unit}", "What is kept for the work that it has.", reserved)


def _webhooks(db: Session, moment: float) -> Iterator[Metric]:
    def tally(state: DeliveryState) -> tuple[int, float | None]:
        query = select(func.count(), func.min(DeliveryRow.created)).where(DeliveryRow.state == state)
        count, oldest = db.exec(query).one()
        return count, oldest

    (pending, oldest), (failed, _) = tally(DeliveryState.PENDING), tally(DeliveryState.FAILED)
    meaning = "Deliveries on their way, and those given up in the last seven days."
    yield _gauges("webhook_deliveries", meaning, "state", {"pending": pending, "failed": failed})
    yield _age("webhook_oldest_wait_seconds", "Since the oldest pending delivery's event.", oldest, moment)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"taskcell_{name}", meaning, labels=(label,))
    for key, value in values.items():
        family.add_metric((key,), value)
    return family


def _per_host(name: str, meaning: str, values: Mapping[HostView, int | None]) -> Metric:
    family = GaugeMetricFamily(f"taskcell_host_{name}", meaning, labels=("host", "name"))
    for host, value in values.items():
        if value is not None:
            family.add_metric((host.id, host.name), value)
    return family


def _age(name: str, meaning: str, since: float | None, moment: float) -> Metric:
    return GaugeMetricFamily(f"taskcell_{name}", meaning, 0 if since is None else max(moment - since, 0))
