"""The one way into a run's work VM, and the handle by which a sandbox is paused and closed."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from taskcell.core.errors import Conflict, RunFailure, VmFailure
from taskcell.core.events.visits import SandboxClosing, SandboxPaused, SandboxResumed
from taskcell.core.principal import Principal
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.visits import DoorState, Error, Frame, Pipe, Via, Visit
from taskcell.gateway.model import ModelRoute
from taskcell.gateway.quota import QuotaJournal
from taskcell.run.context import Context
from taskcell.run.guests.run_vm import RunVm
from taskcell.run.order import Order
from taskcell.run.oversight.halt import Halt
from taskcell.run.oversight.steps import Steps
from taskcell.run.sandbox.hosts import require_host
from taskcell.run.sandbox.racing import first
from taskcell.run.sandbox.streams import PipeStream
from taskcell.run.sandbox.visiting import LEFT, Inside, Visiting

MAX_VISITS = 64  # at once
_LEAST_WAIT = 0.1  # seconds between looks at the idle clock, however short the timeout


class Door:
    """Use it from the run's event loop. Its state stays `closing` once the work VM has gone."""

    def __init__(self, order: Order, halt: Halt) -> None:
        self.state: DoorState = "starting"
        self._order = order
        self._halt = halt
        self._steps = Steps(halt)
        self._inside: Inside | None = None
        self._visits: dict[asyncio.Task[Frame | None], Visiting] = {}
        self._started = asyncio.Event()
        self._asked_to_close = asyncio.Event()
        self._closing: SandboxClosing | None = None
        self._is_paused = False
        self._last_use = time.monotonic()

    # For visitors.

    async def ready(self) -> None:
        """Waits out the start. Raises `Conflict` if nobody can enter any more."""
        await self._started.wait()
        self._require_open()

    async def visit(self, visit: Visit, pipe: Pipe, by: Principal, via: Via) -> None:
        """Serves it to its end. Whatever refuses or ends it early reaches the visitor as an ERROR frame."""
        stream = PipeStream(pipe)
        visiting = Visiting(visit, stream, by, via)
        listening = asyncio.create_task(visiting.listen())
        try:
            if not self._started.is_set():
                await first(self._started.wait(), asyncio.wait([listening]))
            try:
                last = await asyncio.shield(self._admit(visit, visiting))
            except Conflict as refusal:
                last = Frame.of(Error(message=str(refusal)))
            if last:
                with suppress(ConnectionError):
                    await stream.send(last)
        finally:
            visiting.end(LEFT)
            listening.cancel()

    async def pause(self, by: Principal) -> None:
        """Open visits stand still until `resume`. The time limit runs on, and the idle timeout does not."""

        async def step() -> None:
            inside = self._require_open()
            if not self._is_paused:
                await inside.context.journal.append(SandboxPaused(principal=by))
                self._is_paused = True
                self._become("paused")
                await inside.vm.launched.pause()

        self._require_sandbox("paused")
        await self._started.wait()
        await self._steps.run(step)

    async def resume(self, by: Principal) -> None:
        self._require_sandbox("resumed")
        await self._started.wait()
        await self._steps.run(lambda: self._resume(self._require_open(), by))

    async def close(self, by: Principal, deliver: bool) -> None:
        """Returns at once. The run then takes the work, and checks and delivers it if `deliver`."""
        self._require_sandbox("closed")
        closing = SandboxClosing(how="closed" if deliver else "removed", principal=by)
        if self._closing and self._closing.how == closing.how:
            return
        if self.state == "closing":
            task = self._order.task
            raise Conflict(f"Sandbox {task} is already closing. `taskcell cancel {task}` stops its checks.")
        if self.state == "starting" and not deliver:
            message = f"{by.name} removed the sandbox before it was ready."
            self._halt.trigger(Reason(code=ReasonCode.CANCELLED, message=message))
        self._closing = closing
        self._asked_to_close.set()
        self.shut()

    # For the run itself.

    @asynccontextmanager
    async def opened(
        self, context: Context, vm: RunVm, route: ModelRoute | None = None
    ) -> AsyncIterator[None]:
        """On leaving, every visit has ended and is in the log, and the VM is not paused."""
        self._inside = inside = Inside(context, vm, route, QuotaJournal(context.journal, "Visitors"))
        self._last_use = time.monotonic()
        self._become("ready")
        why = "The sandbox is closing." if self._order.spec.sandbox else "The task's work VM has ended."
        try:
            yield
        except RunFailure as failure:
            why = f"{'The VM has failed. ' * isinstance(failure, VmFailure)}{failure}"
            raise
        finally:
            self.shut()
            for visiting in self._visits.values():
                visiting.end(why)
            await asyncio.gather(*self._visits, return_exceptions=True)
            with suppress(VmFailure):  # the next call into the guest meets it too
                await self._steps.run(lambda: self._resume(inside, None))

    async def closing(self, idle_timeout: float) -> SandboxClosing:
        """Waits until someone closes the sandbox, or it has been idle for so many seconds."""
        while not self._closing:
            if (left := idle_timeout - self._idle_seconds()) <= 0:
                self._closing = SandboxClosing(how="idle")
                self.shut()
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._asked_to_close.wait(), max(left, _LEAST_WAIT))
        return self._closing

    def shut(self) -> None:
        """Admits nobody from now on."""
        self._become("closing")

    def _become(self, state: DoorState) -> None:
        if self.state != "closing":
            self.state = state
        self._started.set()

    def _admit(self, visit: Visit, visiting: Visiting) -> asyncio.Task[Frame | None]:
        inside, task = self._require_open(), self._order.task
        if self.state == "paused":
            raise Conflict(f"Sandbox {task} is paused. Run `taskcell sandbox resume {task}` first.")
        if len(self._visits) >= MAX_VISITS:
            raise Conflict(f"{task} already has {MAX_VISITS} open visits. End one, and try again.")
        require_host(visit, is_sandbox=bool(self._order.spec.sandbox), has_model=bool(inside.route))
        attending = asyncio.create_task(visiting.attend(inside))
        self._visits[attending] = visiting
        attending.add_done_callback(self._left)
        return attending

    def _left(self, attending: asyncio.Task[Frame | None]) -> None:
        del self._visits[attending]
        self._last_use = time.monotonic()

    async def _resume(self, inside: Inside, by: Principal | None) -> None:
        if self._is_paused:
            await inside.context.journal.append(SandboxResumed(principal=by))
            await inside.vm.launched.resume()
            self._is_paused, self._last_use = False, time.monotonic()
            self._become("ready")

    def _idle_seconds(self) -> float:
        if self._visits or self._is_paused or not self._inside:
            return 0
        return time.monotonic() - max(self._last_use, self._inside.context.switch.last_traffic)

    def _require_open(self) -> Inside:
        if self._inside is None or self.state == "closing":
            task = self._order.task
            raise Conflict(f"{task} has no VM that can be entered any more. See `taskcell show {task}`.")
        return self._inside

    def _require_sandbox(self, done: str) -> None:
        if not self._order.spec.sandbox:
            task = self._order.task
            raise Conflict(
                f"{task} is a task, and only a sandbox can be {done}. Use `taskcell cancel {task}`."
            )
