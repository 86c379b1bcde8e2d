"""One of a run's VMs: its guest, its gate to the network, and the commands that it runs."""

import signal
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Literal

from taskcell.core.checks import Stage
from taskcell.core.errors import RunFailure
from taskcell.core.events.lifecycle import CheckFinished, CommandFinished
from taskcell.core.reasons import ReasonCode
from taskcell.core.result import CommandResult
from taskcell.core.text import HeadAndTail, one_line
from taskcell.core.units import MIB
from taskcell.delivery.workbench import Change
from taskcell.gateway.egress import Gate
from taskcell.run.context import Context
from taskcell.run.guests.services import ServiceDown, serving
from taskcell.run.guests.standby import Standby
from taskcell.run.guests.starting import Role, equipped_vm
from taskcell.run.guests.witness import witnessing
from taskcell.run.guests.workspace import Workspace
from taskcell.vm.channel import Service
from taskcell.vm.guest import Command, Exit, Guest
from taskcell.vm.launcher import Launched, Warmup

OUTPUT_LIMIT = MIB  # kept of each command, half from each end

Step = Literal["prepare", "setup", "agent", "check"]


class CommandFailed(RunFailure):
    def __init__(self, result: CommandResult, message: str) -> None:
        super().__init__(ReasonCode.SETUP_FAILED, message)
        self.result = result


@dataclass(frozen=True)
class RunVm:
    launched: Launched
    gate: Gate
    workspace: Workspace
    environment: Mapping[str, str]
    _context: Context
    _role: Role
    _commit: str
    _stage: Stage
    _for_setup: Mapping[str, str]
    _vm: str
    _watch: AsyncExitStack  # over the guest and its services

    @property
    def guest(self) -> Guest:
        return self.launched.guest

    async def stop_watching(self) -> None:
        await self._watch.aclose()

    async def run_setup(self) -> None:
        """Starts the services first. Raises `CommandFailed` if one of them or the command fails."""
        try:
            await self._watch.enter_async_context(
                serving(self._context, self.guest, self._vm, self.environment)
            )
        except ServiceDown as down:
            await self._log("setup", down.result)
            raise CommandFailed(down.result, str(down)) from None
        if command := self._context.order.spec.setup:
            await self.require("setup", command)
        self._context.layers.set_up()

    async def require(self, role: Literal["prepare", "setup"], command: str) -> None:
        result = await self.shell(role, command)
        if not result.passed:
            problems = "".join(f" {problem}" for problem in self._context.network.registries.problems)
            raise CommandFailed(
                result,
                f"`{one_line(command, 80)}` ended with exit code {result.exit_code} in the {self._role} VM. "
                f"Read its output in the log, then correct --{role}.{problems}",
            )

    async def shell(
        self, role: Step, command: str, stdout: HeadAndTail | None = None, seconds: float | None = None
    ) -> CommandResult:
        """Run and log a user's command. One that is cut short is logged too, with its output so far."""
        output, started = HeadAndTail(OUTPUT_LIMIT), time.monotonic()
        ending, failure = Exit(128 + signal.SIGKILL), None
        try:
            async with self._context.halt.scope():
                ending = await self._stream(self._command(role, command, seconds), output, stdout)
        except RunFailure as error:
            failure = error
        result = CommandResult(
            command=command,
            exit_code=ending.code,
            timed_out=failure.reason.code is ReasonCode.TIMEOUT if failure else ending.timed_out,
            seconds=round(time.monotonic() - started, 3),
            output=await self._context.journal.put_blob(bytes(output)),
        )
        await self._log(role, result)
        if failure:
            raise failure
        return result

    async def _log(self, role: Step, result: CommandResult) -> None:
        await self._context.journal.append(
            CheckFinished(role=role, result=result, commit=self._commit, stage=self._stage)
            if self._role == "check"
            else CommandFinished(role=role, result=result)
        )

    def _command(self, role: Step, command: str, seconds: float | None) -> Command:
        user = self._context.order.policy.user
        shell = Command(("/bin/sh", "-c", command), env=self.environment, user=user, timeout=seconds)
        if role == "prepare":
            return replace(shell, env={**self.environment, "DEBIAN_FRONTEND": "noninteractive"}, user="root")
        return replace(shell, env={**self.environment, **self._for_setup}) if role == "setup" else shell

    async def _stream(self, shell: Command, output: HeadAndTail, stdout: HeadAndTail | None) -> Exit:
        async with await self.guest.exec(shell) as process:
            await process.close_stdin()
            async for name, chunk in process.output():
                output.add(chunk)
                if stdout is not None and name == "stdout":
                    stdout.add(chunk)
            return await process.wait()


@asynccontextmanager
async def open_vm(
    context: Context,
    role: Role,
    change: Change | None = None,
    *,
    stage: Stage = "change",
    warmup: Warmup | None = None,
    services: Mapping[str, Service] | None = None,
    standby: Standby | None = None,
) -> AsyncIterator[RunVm]:
    """A fresh VM in the setup phase, with the change's commit or else the base. Leaving destroys it."""
    layer = await context.layers.choose(change)
    waiting = await standby.take(layer) if standby else None
    async with (
        waiting or equipped_vm(context, role, layer, warmup, services) as vm,
        AsyncExitStack() as watch,
    ):
        guest, commit = vm.launched.guest, change.commit if change else context.workbench.base
        if role != "prepare":
            async with context.halt.scope():
                since, marked = layer.pack if layer else None, await _is_all_set(context, role, change)
                await vm.workspace.receive(change, context.order.branch, since, marked=marked)
                await context.parts.send(guest, change)
        await watch.enter_async_context(witnessing(guest, context.journal, vm.id, context.witness_quota))
        hints = layer.environment if layer else {}
        yield RunVm(
            vm.launched,
            vm.gate,
            vm.workspace,
            vm.environment,
            context,
            role,
            commit,
            stage,
            hints,
            vm.id,
            watch,
        )


async def _is_all_set(context: Context, role: Role, change: Change | None) -> bool:
    """Whether the agent gets the work tree just as git checks it out."""
    spec = context.order.spec
    return role == "work" and not (spec.setup or spec.services) and (await context.parts.of(change)).is_empty
