"""A sandbox's work: whatever its visitors do until it closes, checked afterwards like a task's."""

from contextlib import AsyncExitStack

from taskcell.core.errors import RunFailure
from taskcell.core.events.lifecycle import PhaseStarted
from taskcell.core.events.visits import SandboxClosing, SandboxReady
from taskcell.core.reasons import ReasonCode
from taskcell.core.task import SandboxOptions
from taskcell.core.units import format_duration
from taskcell.run.agents import open_route
from taskcell.run.checks import examine
from taskcell.run.context import Context
from taskcell.run.guests.run_vm import RunVm, open_vm
from taskcell.run.keeping import keep_change
from taskcell.run.sandbox.door import Door
from taskcell.run.sandbox.racing import first
from taskcell.run.scrutiny import divergence
from taskcell.run.taking import salvage, take_change
from taskcell.run.work import set_up


async def keep_sandbox(context: Context, door: Door, options: SandboxOptions) -> None:
    """The checks wait until the end, on the base too, so that a sandbox is quick to start."""
    await context.journal.append(PhaseStarted(phase="start"))
    async with AsyncExitStack() as work_vm:
        route = await work_vm.enter_async_context(open_route(context)) if options.model else None
        vm = await work_vm.enter_async_context(open_vm(context, "work"))
        await set_up(context, vm)
        try:
            async with door.opened(context, vm, route):
                await context.journal.append(SandboxReady())
                async with context.halt.scope():
                    closing = await first(_death(vm), door.closing(options.idle_timeout))
                await context.journal.append(closing)
            _require_closed(closing, options)
            async with context.halt.scope():
                await vm.guest.kill_all()
                change = await take_change(context, vm)
        except RunFailure:
            await salvage(context, vm)
            raise
        finally:
            if options.model:
                context.findings.divergence = await divergence(context)
    if change:
        await keep_change(context, change)
        await examine(context)


async def _death(vm: RunVm) -> SandboxClosing:
    raise await vm.launched.lost()


def _require_closed(closing: SandboxClosing, options: SandboxOptions) -> None:
    """The other endings keep the work, and neither check nor deliver it."""
    kept = "Nothing was checked or delivered. Any work is in the bundle, as change.bundle and change.patch."
    if closing.how == "idle":
        idle = format_duration(options.idle_timeout)
        raise RunFailure(ReasonCode.TIMEOUT, f"The sandbox was idle for {idle} (--idle-timeout). {kept}")
    if closing.how == "removed":
        raise RunFailure(ReasonCode.CANCELLED, f"The sandbox was {closing.describe()}. {kept}")
