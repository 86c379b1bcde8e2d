"""Everything that the API can do with tasks. Each call is confined to the caller's project."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import nullcontext, suppress
from typing import IO

from sqlalchemy import Engine
from sqlalchemy.exc import OperationalError

from taskcell.core.errors import Conflict, NotFound
from taskcell.core.events.base import Entry
from taskcell.core.home import Home
from taskcell.core.ids import task_of
from taskcell.core.principal import Principal
from taskcell.core.task import TaskSpec
from taskcell.fleet.access.callers import Caller
from taskcell.fleet.batching import Batches
from taskcell.fleet.control import Control
from taskcell.fleet.errors import Closed
from taskcell.fleet.operations.admission import Admission
from taskcell.fleet.operations.listing import EVERY_TASK, Listing, TaskFilter
from taskcell.fleet.records import NewTask, Records
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.views import RunView, State, TaskPage, TaskView
from taskcell.policy.document import Policy
from taskcell.policy.operator import load_config

logger = logging.getLogger(__name__)


class Tasks:
    """`changed` tells the scheduler. With `max_sandboxes`, one too many is refused and not queued."""

    def __init__(
        self,
        home: Home,
        engine: Engine,
        control: Control,
        bundles: Bundles,
        changed: Callable[[], None],
        max_sandboxes: int | None = None,
    ) -> None:
        self._home = home
        self._engine = engine
        self._records = Records(engine)
        self._control = control
        self._bundles = bundles
        self._changed = changed
        self._arrivals = Batches(Admission(engine, max_sandboxes).accept_each)
        # One machine takes a task wholly before it closes, or not at all. A fleet never closes.
        self._door = nullcontext() if max_sandboxes is None else asyncio.Lock()
        self._closed = False

    async def add(self, new: NewTask) -> TaskView:
        return (await self.add_all([new]))[0]

    async def add_all(self, tasks: Sequence[NewTask]) -> list[TaskView]:
        """Record and queue all of them, which are one project's, or none.

        A repeat of an idempotency key gives the earlier task.
        """
        async with self._door:
            if self._closed:
                raise Closed("the server is stopping; submit the task again")
            views = await self._arrivals.ask(tasks[0].project, tasks) if tasks else []
        self._changed()
        return views

    def admitted(self, policy: Policy, spec: TaskSpec) -> Policy:
        """The policy to run under, by the operator's file as it stands now."""
        return load_config(self._home).admit(policy, spec)

    async def get(self, caller: Caller, task: str, wait: float = 0) -> TaskView:
        """`wait` is how many seconds to give an unfinished task."""
        deadline = time.monotonic() + wait
        while True:
            view = await asyncio.to_thread(self._records.find, caller.project, task)
            if view.state is State.FINISHED or (left := deadline - time.monotonic()) <= 0:
                return view
            task = view.id
            with suppress(TimeoutError):
                await asyncio.wait_for(self._control.wait(view.run), left)

    async def page(
        self, caller: Caller, cursor: str | None, limit: int, only: TaskFilter = EVERY_TASK
    ) -> TaskPage:
        return await asyncio.to_thread(Listing(self._engine).page, caller.project, cursor, limit, only)

    async def runs(self, task: TaskView) -> tuple[RunView, ...]:
        return await self.runs_of(task.project, [task.id])

    async def runs_of(self, project: str, tasks: Sequence[str]) -> tuple[RunView, ...]:
        return await asyncio.to_thread(self._records.history, *tasks, project=project)

    async def under_way(self, task: TaskView) -> list[str]:
        """The runs that a request about the task must reach."""
        if task.spec.attempts == 1:
            return [task.run]
        return [run.id for run in await self.runs(task) if run.state is State.RUNNING] or [task.run]

    async def run(self, task: TaskView, run: str | None = None) -> RunView:
        """The latest, unless one is named. Raises `Conflict` if its log has been removed."""
        found = next((each for each in await self.runs(task) if each.id == (run or task.run)), None)
        if found is None:
            raise NotFound(f"task {task.id} has no run {run}; its latest is {task.run}")
        if removal := found.removal:
            raise Conflict(
                f"the bundle of run {found.id} was removed on {removal.time:%Y-%m-%d} by {removal.by}; "
                f"`taskcell show {task.id}` still has its result"
            )
        return found

    async def cancel(self, caller: Caller, task: TaskView) -> None:
        if task.state is not State.FINISHED:
            await self._cancel(task.run, caller.principal)

    def entries(self, task: TaskView, start: int, *, follow: bool) -> AsyncIterator[Sequence[Entry]]:
        """Of its latest run."""
        return self.entries_of(task.run, task.state, start, follow=follow)

    def entries_of(
        self, run: str, state: State, start: int, *, follow: bool
    ) -> AsyncIterator[Sequence[Entry]]:
        if state is State.FINISHED:
            return self._bundles.entries(run, start)
        return self._control.entries(run, start, follow=follow)

    async def blob(self, run: RunView, digest: str) -> bytes:
        source = self._bundles if run.state is State.FINISHED else self._control
        return await source.blob(run.id, digest)

    async def archive(self, run: RunView, host: str | None = None) -> IO[bytes]:
        task = task_of(run.id)
        if run.state is not State.FINISHED:
            raise Conflict(f"task {task} is still {run.state}; `taskcell wait {task}` waits for its bundle")
        if host not in (None, run.sealed_by, *run.late):
            raise NotFound(f"host {host} has handed in no bundle of run {run.id}; leave the host out")
        return await self._bundles.archive(run.id, host)

    async def close_if_idle(self) -> bool:
        """Take no more tasks, unless some are unfinished."""
        async with self._door:
            self._closed = self._closed or not await self.unfinished()
            return self._closed

    async def close(self, by: Principal) -> None:
        """Take no more tasks, and cancel the unfinished ones."""
        async with self._door:
            self._closed = True
        for run in reversed(await self.unfinished()):  # the queued first, so that none starts a VM
            await self._cancel(run, by)

    async def unfinished(self) -> list[str]:
        return await asyncio.to_thread(self._records.runs, State.QUEUED, State.RUNNING)

    async def _cancel(self, run: str, by: Principal) -> None:
        runs = [run]
        try:
            runs = await asyncio.to_thread(self._records.note_cancel, task_of(run), by)
        except OperationalError:
            if self._engine.dialect.name != "sqlite":
                raise
            logger.exception("could not record that run %s was cancelled", run)  # a full disk still stops it
        self._changed()
        await asyncio.gather(*(self._control.cancel(each, by) for each in runs))
