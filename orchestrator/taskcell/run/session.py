"""One of a run's VMs: its guest, its gate to the network, and the commands that it runs."""

import asyncio
import signal
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Literal

from taskcell.core.checks import Stage
from taskcell.core.errors import RunFailure, VmFailure
from taskcell.core.events.lifecycle import CheckFinished, CommandFinished, VmStarted
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.result import CommandResult
from taskcell.core.text import HeadAndTail, one_line
from taskcell.core.units import MIB, format_size
from taskcell.core.variables import over_image
from taskcell.delivery.workbench import Change
from taskcell.gateway.egress import Gate
from taskcell.run.context import Context
from taskcell.run.services import ServiceDown, serving
from taskcell.run.witness import witnessing
from taskcell.run.workspace import Workspace
from taskcell.vm.channel import Service
from taskcell.vm.guest import Command, Exit, Guest
from taskcell.vm.launcher import Launched, LaunchRequest, Warmup

OUTPUT_LIMIT = MIB  # kept of each command, half from each end

Role = Literal["prepare", "cache", "work", "check"]
Step = Literal["prepare", "setup", "agent", "check"]


class CommandFailed(RunFailure):
    def __init__(self, result: CommandResult, message: str) -> None:
        super().__init__(ReasonCode.SETUP_FAILED, message)
        self.result = result


@dataclass(frozen=True)
class Session:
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
async def open_session(
    context: Context,
    role: Role,
    change: Change | None = None,
    *,
    stage: Stage = "change",
    warmup: Warmup | None = None,
    services: Mapping[str, Service] | None = None,
) -> AsyncIterator[Session]:
    """A fresh VM in the setup phase, with the change's commit or else the base. Leaving destroys it."""
    context.vms_started += 1
    layer = await context.layers.choose(change)
    gate = context.network.egress.gate("setup")
    request = LaunchRequest(
        id=f"{context.order.run}-{context.vms_started}",
        size=context.size,
        disk=context.order.policy.limits.disk,
        root=context.images.root,
        warmup=warmup,
        services={**gate.services, **(services or {})},
        progress=context.progress,
        seed=layer.disk if layer else context.seed,
    )
    async with AsyncExitStack() as stack:
        started = time.monotonic()
        async with context.halt.scope():
            launched = await stack.enter_async_context(context.site.launcher.launch(request))
        seconds = round(time.monotonic() - started, 3)
        await context.journal.append(
            VmStarted(vm=request.id, role=role, restored=launched.restored, seconds=seconds)
        )
        guest, commit = launched.guest, change.commit if change else context.workbench.base
        workspace = Workspace(guest, context.workbench, context.order.policy.user)
        try:
            async with context.halt.scope():
                own = await context.network.equip(guest, context.images.root)
                environment = {**over_image(context.images.root.env, context.order.spec.variables), **own}
                if role != "prepare":
                    await workspace.receive(change, context.order.branch, layer.pack if layer else None)
                    await context.parts.send(guest, change)
            async with AsyncExitStack() as watch:
                witness = witnessing(guest, context.journal, request.id, context.witness_quota)
                await watch.enter_async_context(witness)
                hints = layer.environment if layer else {}
                yield Session(
                    launched,
                    gate,
                    workspace,
                    environment,
                    context,
                    role,
                    commit,
                    stage,
                    hints,
                    request.id,
                    watch,
                )
        except RunFailure as failure:
            await _note_shortages(context, guest)
            raise await _root_cause(failure, launched) from None
        await _note_shortages(context, guest)


async def _root_cause(failure: RunFailure, launched: Launched) -> RunFailure:
    """A call into a dead guest knows only that the channel is gone. The launcher knows why."""
    if isinstance(failure, VmFailure):
        with suppress(TimeoutError):
            lost = await asyncio.wait_for(launched.lost(), 3)
            return lost.__cause__ if isinstance(lost.__cause__, RunFailure) else lost
    return failure


async def _note_shortages(context: Context, guest: Guest) -> None:
    try:
        health = await guest.health()
    except VmFailure:
        return
    limits = context.order.policy.limits
    for short, name, limit in (
        (health.oom_kills, "memory", limits.memory),
        (health.disk_full, "disk", limits.disk),
    ):
        if short:
            message = f"The guest ran out of {name} ({format_size(limit)}). Raise limits.{name} in --policy."
            context.findings.shortages.append(Reason(code=ReasonCode.VM_FAILED, message=message))
