"""A made-up past for a project, written straight into its records."""

import random
import time
from itertools import count
from typing import Any

from sqlalchemy import Engine, insert

from taskcell.core.principal import Principal
from taskcell.core.reasons import ReasonCode
from taskcell.core.result import CommandResult, Outcome
from taskcell.core.task import Base, TaskSpec
from taskcell.fleet.tables.runs import RunRow, TaskRow
from taskcell.policy.document import Policy
from tests.support.records import result_of

REPOSITORIES = [f"https://forge.example/team/service-{number}" for number in range(100)]
SUBMITTERS = [f"member-{number}" for number in range(20)]

_PROMPT = "Retry a failed upload up to three times, with a growing pause, and cover it with a test. " * 4
_AT_ONCE = 5000


def store_history(engine: Engine, tasks: int, unfinished: int) -> list[str]:
    """Returns the ids, newest first. The newest are queued; of the rest a fifth need review."""
    chance, now = random.Random(0), time.time()
    ids = [f"{chance.getrandbits(48):012x}" for _ in range(tasks)]
    spec = TaskSpec(repo=REPOSITORIES[0], prompt=_PROMPT, setup="make install", check=("make test",))
    usual = {"spec": spec.model_dump(mode="json"), "policy": Policy().model_dump(mode="json")}
    base = Base(repository="", commit="0" * 40, branch="main").model_dump(mode="json")
    principal = Principal(name="someone", kind="person").model_dump(mode="json")
    proven, unproven = _result(Outcome.PR, None), _result(Outcome.NEEDS_REVIEW, ReasonCode.CHECKS_FAILED)

    def rows(age: int, task: str) -> tuple[dict[str, Any], dict[str, Any]]:
        repository, submitter = chance.choice(REPOSITORIES), chance.choice(SUBMITTERS)
        shared, run = {"project": "default", "created": now - 60 * (age + 1)}, f"{task}-1"
        own = {"id": task, "latest_run": run, "repository": repository, "submitter": submitter}
        own |= {"base": base | {"repository": repository}, "principal": principal | {"name": submitter}}
        result = (proven if age % 5 else unproven) | {"task": task, "run": run}
        state = {"state": "finished", "outcome": result["outcome"], "result": result}
        state |= {"started": shared["created"], "finished": now - 60 * age - 10}
        if age < unfinished:
            state = dict.fromkeys(state) | {"state": "queued"}
        return shared | usual | own, shared | {"id": run, "task": task, "attempt": 1} | state

    for start in reversed(range(0, tasks, _AT_ONCE)):  # the oldest first, as they would lie on the disk
        some = reversed(list(map(rows, count(start), ids[start : start + _AT_ONCE])))
        with engine.begin() as db:
            for table, values in zip((TaskRow, RunRow), zip(*some, strict=True), strict=True):
                db.execute(insert(table), values)
    if engine.dialect.name == "postgresql":  # as autovacuum would have
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
            db.exec_driver_sql("VACUUM ANALYZE")
    return ids


def _result(outcome: Outcome, code: ReasonCode | None) -> dict[str, Any]:
    check = CommandResult(command="make test", exit_code=1 if code else 0, seconds=41.5, output="0" * 64)
    result = result_of("a-1", outcome, code).model_copy(update={"checks": (check,), "commit": "1" * 40})
    return result.model_dump(mode="json")
