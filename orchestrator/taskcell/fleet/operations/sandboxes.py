"""What the API can do with a sandbox, and with a running task's guest. `Tasks` creates both."""

import asyncio
from contextlib import suppress

from taskcell.core.errors import Conflict, TaskcellError
from taskcell.core.visits import Error, Frame, Pipe, Via, Visit
from taskcell.fleet.access.callers import Caller
from taskcell.fleet.control import Control
from taskcell.fleet.records import Records
from taskcell.fleet.views import SandboxView, State, TaskView


class Sandboxes:
    def __init__(self, records: Records, control: Control) -> None:
        self._records = records
        self._control = control

    async def list(self, caller: Caller) -> list[SandboxView]:
        """Those that have not ended, newest first."""
        tasks = await asyncio.to_thread(self._records.open_sandboxes, caller.project)
        return [await self.view(task) for task in tasks]

    async def view(self, task: TaskView, wait: float = 0) -> SandboxView:
        """`wait` is how many seconds to give one that is starting."""
        if wait:
            with suppress(TimeoutError, Conflict):
                await asyncio.wait_for(self._control.ready(task.run), wait)
        door = await self._control.door(task.run)
        if door is not None:
            return SandboxView(id=task.id, state=door.state, logged=door.logged, task=task)
        task = await asyncio.to_thread(self._records.find, task.project, task.id)
        return SandboxView(
            id=task.id, state="closed" if task.state is State.FINISHED else "starting", task=task
        )

    async def visit(self, caller: Caller, task: TaskView, visit: Visit, pipe: Pipe, via: Via) -> None:
        """Serves the visit to its end. A refusal is an ERROR frame."""
        try:
            if task.spec.attempts > 1:
                raise Conflict(f"task {task.id} has a guest for each of its attempts, and takes no visitors")
            await self._control.visit(task.run, visit, pipe, caller.principal, via)
        except TaskcellError as error:
            with suppress(ConnectionError):
                await pipe.send(Frame.of(Error(message=str(error))))

    async def pause(self, caller: Caller, task: TaskView) -> SandboxView:
        await self._control.pause(task.run, caller.principal)
        return await self.view(task)

    async def resume(self, caller: Caller, task: TaskView) -> SandboxView:
        await self._control.resume(task.run, caller.principal)
        return await self.view(task)

    async def close(self, caller: Caller, task: TaskView, *, deliver: bool) -> SandboxView:
        """Returns once closing has begun. One that is closing or has ended goes on as it was."""
        with suppress(Conflict):
            await self._control.close(task.run, caller.principal, deliver=deliver)
        return await self.view(task)
