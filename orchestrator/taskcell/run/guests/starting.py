"""Starts one of a run's VMs, as far as that can go before its commit is known."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Literal

from taskcell.core.errors import RunFailure, VmFailure
from taskcell.core.events.lifecycle import VmStarted
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.units import format_size
from taskcell.core.variables import over_image
from taskcell.gateway.egress import Gate
from taskcell.run.caching.layers import Layer
from taskcell.run.context import Context
from taskcell.run.guests.workspace import Workspace
from taskcell.vm.channel import Service
from taskcell.vm.guest import Guest
from taskcell.vm.launcher import Launched, LaunchRequest, Warmup

Role = Literal["prepare", "cache", "work", "check"]


@dataclass(frozen=True)
class EquippedVm:
    id: str
    launched: Launched
    gate: Gate
    workspace: Workspace
    environment: Mapping[str, str]


@asynccontextmanager
async def equipped_vm(
    context: Context,
    role: Role,
    layer: Layer | None,
    warmup: Warmup | None = None,
    services: Mapping[str, Service] | None = None,
) -> AsyncIterator[EquippedVm]:
    """In the setup phase, with nothing checked out. Leaving destroys it, and any task may do that."""
    context.vms_started += 1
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
            VmStarted(
                vm=request.id, role=role, restored=launched.restored, pooled=launched.pooled, seconds=seconds
            )
        )
        guest, order = launched.guest, context.order
        workspace = Workspace(guest, context.workbench, order.policy.user)
        try:
            async with context.halt.scope():
                own = await context.network.equip(guest, context.images.root)
            environment = {**over_image(context.images.root.env, order.spec.variables), **own}
            yield EquippedVm(request.id, launched, gate, workspace, environment)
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
