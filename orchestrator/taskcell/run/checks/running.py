"""Runs checks in a fresh VM."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace

from taskcell.core.checks import CheckRun, Stage, Standing
from taskcell.core.result import CommandResult
from taskcell.delivery.workbench import Change
from taskcell.run.checks.junit import BadReport, tally
from taskcell.run.checks.reports import asking_pytest, watching
from taskcell.run.checks.standing import Observed, Terms
from taskcell.run.context import Context
from taskcell.run.guests.run_vm import CommandFailed, RunVm, open_vm
from taskcell.run.guests.standby import Standby


@dataclass(frozen=True)
class CheckVm:
    _context: Context
    _vm: RunVm

    async def run(self, terms: Terms) -> Observed:
        """With reruns, in this same VM, for as long as it fails and the task allows."""
        seen = await self.run_once(terms.command)
        for _ in range(self._context.order.spec.reruns):
            if terms.judge(seen)[0] is not Standing.FAILED:
                break
            earlier = (*seen.run.earlier, seen.run.result)
            seen = await self.run_once(terms.command)
            seen = replace(seen, run=seen.run.model_copy(update={"earlier": earlier}))
        return seen

    async def run_once(self, command: str, seconds: float | None = None) -> Observed:
        order, halt, vm = self._context.order, self._context.halt, self._vm
        async with AsyncExitStack() as stack:
            async with halt.scope():
                watcher = watching(vm.guest, order.policy.user, order.spec.junit)
                watch = await stack.enter_async_context(watcher)
                await watch.begin()
            result = await vm.shell("check", command, seconds=seconds)
            try:
                async with halt.scope():
                    cases = await watch.collect()
            except BadReport as fault:
                return Observed(CheckRun(result=result), fault=str(fault))
        return Observed(CheckRun(result=result, tally=None if cases is None else tally(cases)), cases)


class SetupBroke(Exception):
    """Setup worked on the base, so this is the change's doing and not the task's."""

    def __init__(self, result: CommandResult) -> None:
        self.result = result


@asynccontextmanager
async def check_vm(
    context: Context, stage: Stage, change: Change | None, standby: Standby | None, *, ask_pytest: bool
) -> AsyncIterator[CheckVm]:
    """After setup, in the check phase. With no change it holds the base."""
    async with AsyncExitStack() as stack:

        async def set_up() -> RunVm:
            async with AsyncExitStack() as trial:
                opening = open_vm(context, "check", change, stage=stage, standby=standby)
                vm = await trial.enter_async_context(opening)
                await vm.run_setup()
                stack.push_async_exit(trial.pop_all())
            return vm

        try:
            vm = await context.layers.falling_back(set_up)
        except CommandFailed as failure:
            if change is None:
                raise
            raise SetupBroke(failure.result) from None
        await vm.gate.enter("check")
        asking = asking_pytest(vm.environment) if ask_pytest else {}
        yield CheckVm(context, replace(vm, environment={**vm.environment, **asking}))
