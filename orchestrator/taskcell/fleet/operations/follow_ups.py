"""Ties a resume, fork or replay to its parent at submission, and refuses one that cannot work."""

import asyncio

from sqlalchemy import Engine
from sqlmodel import Session, col, select

from taskcell.core.errors import BadInput, Conflict
from taskcell.core.events.lineage import TurnPrompted
from taskcell.core.lineage import MAX_TURNS, Ancestor, Lineage, Parent, Turn
from taskcell.core.task import Base, TaskSpec
from taskcell.core.turns import TURN_ENTRIES, turns_in
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.remote import RemoteRepository
from taskcell.delivery.repository import Repository
from taskcell.fleet.access.callers import Caller, Forbidden
from taskcell.fleet.operations.parentage import branch_of, delivered_commit, recorded_run
from taskcell.fleet.records import Records
from taskcell.fleet.rows import view_of
from taskcell.fleet.storage.sealed_runs import SealedRuns
from taskcell.fleet.tables.runs import RunRow, TaskRow
from taskcell.fleet.views import TaskView
from taskcell.run.sealed import SealedRun

_LATEST_ASKED = 7  # prompts that a pull request repeats, besides the first


class FollowUps:
    def __init__(self, engine: Engine, sealed: SealedRuns) -> None:
        self._engine = engine
        self._sealed = sealed

    async def pin(self, caller: Caller, spec: TaskSpec, base: Base, repository: Repository) -> Base:
        """The base with its lineage. It was pinned like any other, so the caller can read the repository."""
        if (asked := spec.parent) is None:
            return base
        if "read" not in caller.scopes:
            raise Forbidden(
                f"a {asked.kind} reads its parent's log, so it needs the scope read; ask an admin"
            )
        parent = await asyncio.to_thread(Records(self._engine).find, caller.project, asked.task)
        run = recorded_run(parent)
        if base.commit != parent.base.commit:
            raise BadInput(f"a {asked.kind} has its parent's base; set ref to {parent.base.commit}")
        async with self._sealed.staged(caller.project, run) as sealed:
            turns = await asyncio.to_thread(_inherited_turns, asked, sealed)
        prompts = [turn.asked for turn in turns if turn.asked]
        lineage = Lineage(
            parent=Ancestor(
                kind=asked.kind,
                task=parent.id,
                run=run,
                seal_sha256=sealed.seal_sha256,
                turn=len(turns),
                commit=turns[-1].commit if turns else None,
            ),
            branch=None if asked.kind == "fork" else branch_of(parent),
            onto=delivered_commit(parent) if asked.kind == "resume" else None,
            asked=(*prompts[:1], *prompts[1:][-_LATEST_ASKED:]),
        )
        if asked.kind == "resume" and not spec.report:
            await asyncio.to_thread(self._require_latest, parent)
            lineage = lineage.model_copy(update={"onto": await _tip(repository, parent, lineage.onto)})
        image = parent.base.image if spec.image == parent.spec.image else None  # its tag may have moved
        return base.model_copy(update={"branch": parent.base.branch, "image": image, "lineage": lineage})

    def _require_latest(self, parent: TaskView) -> None:
        """Two that pass at the same moment are told apart by the branch, which only one can move."""
        later = (
            select(TaskRow, RunRow)
            .join(RunRow, col(RunRow.id) == col(TaskRow.latest_run))
            .where(
                TaskRow.project == parent.project,
                TaskRow.created >= parent.created.timestamp(),
                TaskRow.id != parent.id,
                col(TaskRow.base)[("lineage", "branch")].as_string() == branch_of(parent),
            )
            .order_by(col(TaskRow.created).desc())
        )
        with Session(self._engine) as db:
            tasks = [view_of(task, run) for task, run in db.exec(later)]
        for task in tasks:
            if task.result is None and not task.spec.report:
                raise Conflict(
                    f"task {task.id} is still working on {branch_of(parent)}. Resume that one once it has "
                    f"ended, or {_fork(parent)}"
                )
            if delivered_commit(task) != (task.base.lineage and task.base.lineage.onto):
                raise Conflict(
                    f"task {task.id} has taken {branch_of(parent)} further since. "
                    f"Go on from there with `taskcell resume {task.id}`, or {_fork(parent)}"
                )


def _inherited_turns(asked: Parent, sealed: SealedRun) -> list[Turn]:
    turns, task = turns_in(sealed.events(TURN_ENTRIES)), sealed.verdict.task
    if asked.kind == "replay":
        if next(sealed.events({TurnPrompted.type}), None) is None:
            raise Conflict(
                f"the log of task {task} has no prompt for an agent, so there is nothing to replay"
            )
        return [turn for turn in turns if turn.run != sealed.verdict.run]
    if not turns and asked.turn != 0:
        raise Conflict(
            f"task {task} ended with no work to continue; see `taskcell show {task}`, and submit again"
        )
    if asked.turn is not None and asked.turn > len(turns):
        raise BadInput(f"the last turn of task {task} is {len(turns)}; `taskcell turns {task}` lists them")
    if len(turns := turns[: asked.turn]) > MAX_TURNS:
        raise Conflict(
            f"a task inherits {MAX_TURNS} turns at most; fork an earlier one, or submit a new task"
        )
    return turns


async def _tip(repository: Repository, parent: TaskView, expected: str | None) -> str | None:
    """Where the parent's branch stands, which must be where taskcell left it."""
    if not isinstance(repository, LocalRepository | RemoteRepository):
        return expected  # only the client can see an upload's branches
    branch = branch_of(parent)
    state = await repository.state_of(branch)
    if state.obstacle:
        raise Conflict(f"{state.obstacle}, or {_fork(parent)}")
    # Its kept change may have been fetched by hand, or pushed just as its host was lost.
    if state.tip == expected or (state.tip and parent.result and state.tip == parent.result.commit):
        return state.tip
    if state.tip is None:
        raise Conflict(
            f"the branch {branch} is gone. If it was merged, submit a new task; else {_fork(parent)}"
        )
    raise Conflict(
        f"{branch} is at {state.tip[:12]}, not where taskcell left it, and nobody's work is overwritten. "
        f"Build on that with `submit-task --ref {branch}`, or {_fork(parent)}"
    )


def _fork(parent: TaskView) -> str:
    return f"use `taskcell fork {parent.id}` for a branch of its own"
