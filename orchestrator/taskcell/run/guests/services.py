"""Starts a task's services in a VM, waits until each is ready, and watches them from then on."""

import asyncio
import signal
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from importlib import resources

from taskcell.core.errors import RunFailure
from taskcell.core.events.services import ServiceFailed, ServiceReady
from taskcell.core.result import CommandResult
from taskcell.core.services import Service, log_of
from taskcell.core.text import one_line
from taskcell.core.units import KIB, format_duration
from taskcell.run.context import Context
from taskcell.vm.guest import Command, Guest, GuestRefusal, Process

_SCRIPT = (resources.files("taskcell.run") / "scripts" / "service.sh").read_text()
_OUTPUT_LIMIT = 64 * KIB
_PAUSE = 0.1  # seconds between probes, at native speed


class ServiceDown(Exception):
    """It never got ready. `result` is that of its command, with its output."""

    def __init__(self, result: CommandResult, message: str) -> None:
        super().__init__(message)
        self.result = result


@asynccontextmanager
async def serving(
    context: Context, guest: Guest, vm: str, environment: Mapping[str, str]
) -> AsyncIterator[None]:
    """One after another, so that each may need those before it. Raises `ServiceDown`."""
    async with AsyncExitStack() as stack:
        for service in context.order.spec.services:
            # The presets' servers refuse to run as root.
            user = context.order.policy.user if service.run else "agent"
            keeper = _Keeper(context, guest, vm, service, Command((), env=environment, user=user))
            async with context.halt.scope():
                process = await stack.enter_async_context(await keeper.start())
                ending = asyncio.create_task(keeper.ending(process))
                stack.callback(ending.cancel)
                await keeper.require_ready(ending)
            stack.callback(asyncio.create_task(keeper.watch(ending)).cancel)
        yield


@dataclass(frozen=True)
class _Keeper:
    context: Context
    guest: Guest
    vm: str
    service: Service
    shell: Command

    async def start(self) -> Process:
        folder = log_of(self.service).removesuffix(".log")
        argv = ("/bin/sh", "-c", _SCRIPT, "service.sh", folder, self.service.command)
        return await self.guest.exec(replace(self.shell, argv=argv))

    async def ending(self, process: Process) -> int:
        """0 may mean that it went into the background. A lost VM is for the run's own steps to report."""
        with suppress(RunFailure):
            return (await process.wait()).code
        return 0

    async def require_ready(self, ending: asyncio.Task[int]) -> None:
        allowed, started = self.service.timeout * self.guest.patience, time.monotonic()
        while True:
            ready = await self._probe(max(started + allowed - time.monotonic(), 1))
            seconds = round(time.monotonic() - started, 3)
            if code := ending.result() if ending.done() else 0:
                why = f"ended with exit code {code} before it was ready"
                break
            if ready:
                await self.context.journal.append(
                    ServiceReady(vm=self.vm, name=self.service.name, seconds=seconds)
                )
                return
            if seconds > allowed:
                why = f"was not ready within {format_duration(allowed)}"
                break
            await asyncio.sleep(_PAUSE * self.guest.patience)
        output, blob = await self._report(why)
        said = one_line(output.decode(errors="replace").strip()[-400:], 400)
        command = self.service.run or f"the service {self.service.name}"
        raise ServiceDown(
            CommandResult(command=command, exit_code=code, timed_out=not code, seconds=seconds, output=blob),
            f"The service {self.service.name} {why}. {f'It last said: {said}' if said else 'It said nothing'}"
            ". Correct it under `services`, or raise its `timeout`.",
        )

    async def watch(self, ending: asyncio.Task[int]) -> None:
        """The run goes on: whatever needs the service fails, and this entry says why."""
        code = await ending
        if code == 128 + signal.SIGKILL:
            await asyncio.sleep(self.guest.patience)  # if it was the host that ended it, the VM goes next
        if code:
            with suppress(RunFailure):
                await self._report(f"ended with exit code {code}")

    async def _probe(self, seconds: float) -> bool:
        if self.service.port:
            try:
                (await self.guest.dial(self.service.port, "localhost")).close()
            except GuestRefusal:
                return False
        if not (probe := self.service.probe):
            return True
        command = replace(self.shell, argv=("/bin/sh", "-c", probe), timeout=seconds)
        return not (await self.guest.run(command, limit=KIB)).exit.code

    async def _report(self, why: str) -> tuple[bytes, str]:
        tail = ("tail", "-c", str(_OUTPUT_LIMIT), log_of(self.service))
        reading = Command(tail, root="system", user=self.shell.user, timeout=5 * self.guest.patience)
        output, journal = (await self.guest.run(reading, limit=_OUTPUT_LIMIT)).stdout, self.context.journal
        blob = await journal.put_blob(output)
        await journal.append(ServiceFailed(vm=self.vm, name=self.service.name, why=why, output=blob))
        return output, blob
