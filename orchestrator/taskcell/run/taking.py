"""Takes the change out of a work VM."""

import asyncio
from contextlib import suppress

from taskcell.core.errors import LogUnavailable, RunFailure
from taskcell.core.events.lifecycle import Notice
from taskcell.delivery.git import GitError
from taskcell.delivery.parts.declared import new_pointers
from taskcell.delivery.workbench import Change
from taskcell.run.context import Context
from taskcell.run.guests.run_vm import RunVm
from taskcell.run.guests.workspace import unusable_change
from taskcell.run.keeping import keep_change
from taskcell.run.parts.edits import take_edits
from taskcell.run.prompts import commit_message

SALVAGE_SECONDS = 30  # at native speed


async def salvage(context: Context, vm: RunVm, tries: int = 1) -> None:
    """However the agent was stopped, what it had done by then is kept if the guest can still give it."""
    change = None
    with suppress(RunFailure, TimeoutError):
        async with asyncio.timeout(SALVAGE_SECONDS * vm.guest.patience):
            await vm.guest.kill_all()
            change = await take_change(context, vm)
    try:
        if change:
            await keep_change(context, change, tries)
    except LogUnavailable:
        raise
    except RunFailure as withheld:
        context.findings.failures.append(withheld.reason)


async def take_change(context: Context, vm: RunVm) -> Change | None:
    order, bench = context.order, context.workbench
    pack = bench.folder / "guest.pack"
    change, last = None, context.findings.change
    try:
        tree, warnings = await vm.workspace.take(pack)
        if warnings:
            await context.journal.append(Notice(message=f"Git, in the guest, said of the change: {warnings}"))
        if last is None or tree != last.tree:
            message = commit_message(order.spec, order.task, order.base.lineage)
            change = await bench.take(pack, tree, author=order.spec.author, message=message)
        if change and context.parts.sent_to(vm.guest).lfs:
            await context.parts.take_content(vm.guest, (await new_pointers(bench.git, change)).values())
    except GitError as error:
        raise unusable_change(str(error)) from None
    await take_edits(context, vm.guest, change or last)
    return change
