"""A page of 50 tasks out of 100,000, through the API: from the request to the answer's last byte."""

import random
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing

import httpx

from bench.api_node import api_node
from bench.history import REPOSITORIES, SUBMITTERS, store_history
from bench.rows import Figure
from bench.trial import Trial
from taskcell.fleet.database import postgres_engine
from taskcell_api.wire import TaskPage

_PAGE = 50


def measure(trial: Trial) -> Iterator[Figure]:
    tasks, rounds = trial.size(100_000, 2000), trial.size(100, 2)
    with api_node(trial.folder) as (fleet, token), closing(fleet.http(token)) as http:
        engine = postgres_engine(fleet.database, patience=600)
        ids = store_history(engine, tasks, unfinished=100)
        engine.dispose()
        samples = _samples(http, ids, rounds)
    for kind, taken in samples.items():
        trial.say(f"{kind}: median {statistics.median(taken):.1f} ms, longest {max(taken):.1f} ms")
    every = [sample for taken in samples.values() for sample in taken]
    remark = f"PostgreSQL, {tasks:,} tasks; median {statistics.median(every):.0f} ms"
    yield Figure("list", statistics.quantiles(every, n=100, method="inclusive")[-1], remark=remark)


def _mix(chance: random.Random, ids: Sequence[str]) -> dict[str, dict[str, str]]:
    later = {"cursor": chance.choice(ids[: len(ids) // 2])}
    repository, submitter = (
        {"repository": chance.choice(REPOSITORIES)},
        {"submitter": chance.choice(SUBMITTERS)},
    )
    return {
        "the first page": {},
        "a later page": later,
        "queued": {"state": "queued"},
        "running (none are)": {"state": "running"},
        "finished": {"state": "finished"},
        "unsettled": {"unsettled": "true"},
        "needs review, a later page": {"outcome": "needs_review"} | later,
        "reports (none are)": {"outcome": "report"},
        "one repository": repository,
        "one submitter, a later page": submitter | later,
    }


def _samples(http: httpx.Client, ids: Sequence[str], rounds: int) -> dict[str, list[float]]:
    """In milliseconds, by kind of request, after one round that is not counted."""
    chance, samples = random.Random(1), defaultdict(list)
    for _ in range(rounds + 1):
        for kind, query in _mix(chance, ids).items():
            began = time.perf_counter()
            answer = http.get("/tasks", params=query)
            samples[kind].append((time.perf_counter() - began) * 1000)
            _check(TaskPage.model_validate_json(answer.raise_for_status().content), kind, query, ids)
    return {kind: taken[1:] for kind, taken in samples.items()}


def _check(page: TaskPage, kind: str, query: dict[str, str], ids: Sequence[str]) -> None:
    assert bool(page.tasks) != ("none are" in kind), kind
    assert page.next is None or len(page.tasks) == _PAGE, kind
    if query.keys() <= {"cursor"}:
        start = ids.index(query["cursor"]) + 1 if query else 0
        assert [task.id for task in page.tasks] == ids[start : start + _PAGE], kind
    for task in page.tasks:
        outcome = task.result.outcome if task.result else None
        facts = {"state": task.state, "outcome": outcome, "unsettled": str(outcome == "needs_review").lower()}
        facts |= {"repository": task.base.repository, "submitter": task.principal.name}
        assert all(facts[name] == value for name, value in query.items() if name != "cursor"), kind
