"""Takes what a run signed to its repository: as the run ends, after a crash, or when a person accepts it."""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

from taskcell.core.events.delivery import DeliveryFinished, DeliveryStarted
from taskcell.core.events.lifecycle import Notice, PhaseStarted
from taskcell.core.home import Home
from taskcell.core.journal import Journal
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.remote import is_upload
from taskcell.core.result import Outcome
from taskcell.delivery.git import GitError
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.parcel import DeliveryFailed, Notify, Parcel, Status
from taskcell.delivery.published import Kind, Statement
from taskcell.delivery.repository import Repository
from taskcell.delivery.uploaded import handed_over
from taskcell.delivery.workbench import Workbench
from taskcell.proof import Delivery, Verdict
from taskcell.proof.layout import VERDICT
from taskcell.run.ending.pull_request import title_of
from taskcell.run.order import Order, Site
from taskcell.run.parts.supply import hand_over_content
from taskcell.run.prompts import whole_task

BODY = "pr.md"

logger = logging.getLogger(__name__)


def parcel_of(order: Order, verdict: Verdict, folder: Path) -> Parcel:
    """`folder` is the run's bundle, from the moment that it has its verdict."""
    assert verdict.commit, "only a change is delivered"
    proven = verdict.outcome is Outcome.PR
    codes = ", ".join(dict.fromkeys(reason.code for reason in verdict.reasons))
    body, lineage = folder / BODY, order.base.lineage
    return Parcel(
        commit=verdict.commit,
        branch=order.branch,
        statements=(Statement(Kind.VERDICT, (folder / VERDICT).read_bytes()),),
        status=Status(
            proven, "Proven: the checks passed in a fresh VM" if proven else f"Not proven: {codes}"
        ),
        title=title_of(whole_task(order.spec, lineage)),
        body=body.read_text("utf-8") if body.exists() else "",
        draft=order.spec.draft or not proven,
        borrowed=order.spec.reprove,
        onto=lineage.onto if lineage else None,
    )


async def _to_the_servers_log(message: str) -> None:
    logger.warning("%s", message)


async def deliver(
    home: Home,
    order: Order,
    parcel: Parcel,
    workbench: Workbench | None = None,
    notify: Notify = _to_the_servers_log,
) -> Delivery:
    """Safe to repeat. With no workbench, one is rebuilt from the run's bundle. Raises `DeliveryFailed`."""
    if is_upload(order.base.repository):
        return handed_over(parcel)  # which needs no git, so it outlasts the upload
    repository = order.repository
    try:
        async with nullcontext(workbench) if workbench else _rebuilt(home, order, repository) as bench:
            await hand_over_content(home, order, parcel, bench)
            return await repository.deliver(parcel, bench, notify)
    except GitError as error:
        raise DeliveryFailed(f"Git could not deliver {parcel.branch}: {error}.") from None


async def deliver_verdict(
    site: Site, order: Order, verdict: Verdict, journal: Journal, workbench: Workbench | None = None
) -> tuple[Delivery | None, tuple[Reason, ...]]:
    """A run's own delivery, in its log. Returns what arrived, and the reason if that is not everything."""
    if order.slot:  # the deciding run delivers
        return None, ()
    if not await order.claim_delivery():
        message = f"Another run of this task holds the right to deliver. See `taskcell show {order.task}`."
        return None, (Reason(code=ReasonCode.DELIVERY_FAILED, message=message),)

    async def notify(message: str) -> None:
        await journal.append(Notice(message=message))

    parcel = parcel_of(order, verdict, site.home.bundle(order.run))
    await journal.append(PhaseStarted(phase="deliver"))
    await journal.append(DeliveryStarted(commit=parcel.commit, branch=parcel.branch))
    try:
        delivery = await deliver(site.home, order, parcel, workbench, notify)
    except DeliveryFailed as failure:
        message = (
            f"{failure} The work is kept in change.bundle. "
            f"Put the cause right, and `taskcell accept {order.task}` delivers it."
        )
        if parcel.onto:
            message += f" `taskcell fork {order.task}` goes on from it, on a branch of its own."
        return failure.partial, (Reason(code=ReasonCode.DELIVERY_FAILED, message=message),)
    await journal.append(DeliveryFinished(commit=parcel.commit, branch=parcel.branch, pr_url=delivery.pr_url))
    return delivery, ()


@asynccontextmanager
async def _rebuilt(home: Home, order: Order, repository: Repository) -> AsyncIterator[Workbench]:
    parent = home.workbench(order.run).parent
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{order.run}.", dir=parent))
    workbench = Workbench(folder, order.base.commit, Mirrors(home, order.project))
    try:
        await repository.fetch(workbench)
        await workbench.git.run("bundle", "unbundle", str(home.bundle(order.run) / "change.bundle"))
        yield workbench
    finally:
        await asyncio.to_thread(workbench.remove)
