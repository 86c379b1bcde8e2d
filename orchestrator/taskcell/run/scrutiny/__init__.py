"""What the host can tell about a change and a log by reading them, with nothing run.

A change is read from the workbench's objects, so what is judged is the very commit that is pushed.
`protection`, `credentials`, `dependencies` and `missing` each ask one question of it.
`manifests`, `calls` and `comparison` are pure. What cannot be read counts against the change.
"""

import asyncio
from dataclasses import dataclass

from taskcell.core.checks import DependencyChange
from taskcell.core.events import event_of
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.delivery.git import GitError
from taskcell.delivery.workbench import Change
from taskcell.proof import read_blob, read_entries
from taskcell.run.context import Context
from taskcell.run.dsh.profile import PLACEHOLDER_KEY
from taskcell.run.scrutiny.comparison import COMPARED, compare_calls
from taskcell.run.scrutiny.credentials import find_placeholders, find_values
from taskcell.run.scrutiny.dependencies import dependency_changes
from taskcell.run.scrutiny.missing import plain_content, unchecked
from taskcell.run.scrutiny.protection import check_protection

__all__ = ["Scrutiny", "divergence", "leaks", "scrutinise"]


@dataclass(frozen=True)
class Scrutiny:
    reasons: tuple[Reason, ...] = ()
    dependencies: tuple[DependencyChange, ...] = ()
    allowed: tuple[str, ...] = ()  # protected paths that may_change let through
    notices: tuple[str, ...] = ()


async def leaks(context: Context, change: Change) -> tuple[Reason, ...]:
    """At most one reason. If there is one, nothing of the change may be stored, logged, run or pushed."""
    lfs = context.parts.files(await context.parts.new_content(change))
    return await find_values(context.workbench, change, context.order.credentials, lfs)


async def scrutinise(context: Context, change: Change) -> Scrutiny:
    """Only for a change without `leaks`, since the answer quotes its names and manifests."""
    order, bench = context.order, context.workbench
    placeholders = dict.fromkeys(order.spec.model_keys, PLACEHOLDER_KEY)
    if order.policy.credentials:
        placeholders |= context.network.egress.placeholders
    parts, lfs = await context.parts.of(change), context.parts.files(await context.parts.new_content(change))
    try:
        reasons, allowed = await check_protection(
            bench, change, order.policy.paths.protected, order.spec.may_change
        )
        reasons += await find_placeholders(bench, change, placeholders, lfs)
        return Scrutiny(
            reasons=(*reasons, *unchecked(context.parts.base, parts)),
            dependencies=await dependency_changes(bench, change),
            allowed=allowed,
            notices=tuple(plain_content(parts, change)),
        )
    except GitError as error:
        message = f"The change could not be searched for protected paths ({error}). Review it yourself."
        return Scrutiny(reasons=(Reason(code=ReasonCode.PROTECTED_PATH, message=message),))


async def divergence(context: Context) -> tuple[Reason, ...]:
    """For after the agent has stopped."""
    folder = context.site.home.bundle(context.order.run)
    events = ((entry.seq, event_of(entry)) for entry in read_entries(folder, types=COMPARED))
    return await asyncio.to_thread(compare_calls, events, lambda digest: read_blob(folder, digest))
