"""Which runs a task has: those that it starts with, and what follows when one of them ends.

With `--attempts N`, runs 1 to N have an agent each, and run N + 1 decides among them. That one is the task's
latest, so only it can claim the delivery. It is held until the rest have ended, and a held run reserves
nothing, so the attempts can take turns on a host that has room for one.
"""

from collections.abc import Sequence

from taskcell.core.ids import run_id
from taskcell.core.reasons import ReasonCode
from taskcell.core.result import Result
from taskcell.core.task import TaskSpec
from taskcell.fleet.scheduling.placement import need_of
from taskcell.fleet.tables.runs import RunRow, TaskRow
from taskcell.fleet.views import State
from taskcell.policy.document import Policy

_KEPT_ON_RETRY = {"task", "slot", "project", "rank", "created", "cpus", "memory", "disk", "full"}


def first_runs(
    task: str, spec: TaskSpec, policy: Policy, project: str, rank: int, created: float
) -> list[RunRow]:
    """The last is the task's latest."""

    def run(number: int, slot: int | None = None, *, deciding: bool = False) -> RunRow:
        need = need_of(spec.model_copy(update={"retries": 0}) if deciding else spec, policy)
        return RunRow(
            id=run_id(task, number),
            task=task,
            attempt=number,
            slot=slot,
            held=deciding,
            state=State.QUEUED,
            sandbox=spec.sandbox is not None,
            full=policy.enforcement == "full",
            project=project,
            rank=rank,
            created=created,
            cpus=need.cpus,
            memory=need.memory,
            disk=need.disk,
        )

    if spec.attempts == 1:
        return [run(1)]
    return [*(run(slot, slot) for slot in range(1, spec.attempts + 1)), run(spec.attempts + 1, deciding=True)]


def retry_of(task: TaskRow, runs: Sequence[RunRow], run: RunRow, result: Result, most: int) -> RunRow | None:
    """Never for a sandbox, whose work was its visitors', nor once anything may have been delivered.

    `runs` are all of the task's, and `most` is how often each of its agents, or its deciding run, may start.
    """
    # With no claim, a failed delivery is one that was refused to a host that had lost its session.
    lost = any(each.code in (ReasonCode.HOST_LOST, ReasonCode.DELIVERY_FAILED) for each in result.reasons)
    if not lost or run.sandbox or task.cancelled_by or task.delivering_run:
        return None
    if sum(each.slot == run.slot for each in runs) >= most:
        return None
    endings = {each.slot: each.reason for each in sorted(runs, key=lambda each: each.attempt) if each.slot}
    if run.slot is None and ReasonCode.HOST_LOST in endings.values():  # it passes an attempt's loss on
        return None
    number, kept = len(runs) + 1, run.model_dump(include=_KEPT_ON_RETRY)
    return RunRow(id=run_id(task.id, number), attempt=number, state=State.QUEUED, **kept)


def release_if_due(runs: Sequence[RunRow]) -> None:
    if all(run.state == State.FINISHED for run in runs if run.slot):
        for run in runs:
            run.held = False
