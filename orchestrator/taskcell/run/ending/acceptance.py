"""Delivers an ended run's change on a person's word. The run's bundle is only read."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

from taskcell.core.acceptance import Acceptance
from taskcell.core.errors import Conflict
from taskcell.core.home import Home
from taskcell.core.principal import Principal
from taskcell.core.reasons import Reason
from taskcell.core.text import one_line
from taskcell.delivery import markup
from taskcell.delivery.parcel import Parcel, Status
from taskcell.delivery.published import Kind, Statement
from taskcell.proof import Delivery, Verdict, verify
from taskcell.proof.files import file_digest
from taskcell.proof.layout import ATTESTATION
from taskcell.run.ending.delivering import deliver, parcel_of
from taskcell.run.order import Order

# Not the verdict's context, so that a branch rule which requires a proof is not met by an acceptance.
_CONTEXT = "taskcell/accepted"
_HEADLINE = "Accepted, not proven"
_QUOTE_LIMIT = 1000  # characters; with the run's own account, the body must still fit any forge


def decide(
    home: Home, trusted: bytes, order: Order, principal: Principal, evidence: str, note: str | None
) -> Acceptance:
    """From the verified bundle, not the records, since the bundle is what the statement names. Blocks."""
    folder = home.bundle(order.run)
    verdict, reasons = _verified(home, trusted, order)
    if verdict.commit is None or not (folder / "change.bundle").is_file():
        raise Conflict(f"the bundle of task {order.task} holds no change, so there is nothing to deliver")
    return Acceptance(
        task=verdict.task,
        run=verdict.run,
        project=verdict.project,
        repository=verdict.repository,
        base=verdict.base,
        commit=verdict.commit,
        bundle_sha256=file_digest(folder / ATTESTATION),
        reasons=reasons,
        principal=principal,
        evidence=evidence,
        note=note,
        time=datetime.now(UTC),
    )


async def deliver_accepted(
    home: Home, trusted: bytes, order: Order, acceptance: Acceptance, envelope: bytes
) -> Delivery:
    """Safe to repeat. Raises `DeliveryFailed`."""
    verdict, _ = await asyncio.to_thread(_verified, home, trusted, order)
    parcel = parcel_of(order, verdict, home.bundle(order.run))
    return await deliver(home, order, as_accepted(parcel, acceptance, envelope))


def as_accepted(parcel: Parcel, acceptance: Acceptance, envelope: bytes) -> Parcel:
    name = acceptance.principal.name
    reasons = "\n".join(f"{reason.code}: {reason.message}" for reason in acceptance.reasons)
    parts = [
        f"## {_HEADLINE}",
        f"{markup.span(name)} chose to deliver `{acceptance.commit}` on {acceptance.time:%Y-%m-%d}. "
        "That is a person's decision, and no proof. It overrides:",
        markup.block(reasons, _QUOTE_LIMIT),
        *([f"Their note: {markup.span(acceptance.note, _QUOTE_LIMIT)}"] if acceptance.note else []),
        f"The signed statement is in `refs/taskcell/accepted/{acceptance.commit}`. "
        "What follows is the run's own account, from before that decision.",
        "---",
        parcel.body,
    ]
    return replace(
        parcel,
        statements=(*parcel.statements, Statement(Kind.ACCEPTANCE, envelope)),
        status=Status(True, f"{_HEADLINE}: decided by {one_line(name, 64)}", _CONTEXT),
        title=f"[{_HEADLINE.lower()}] {parcel.title}",
        body="\n\n".join(parts),
        draft=False,
    )


def _verified(home: Home, trusted: bytes, order: Order) -> tuple[Verdict, tuple[Reason, ...]]:
    """With the reasons for which the run ended as it did."""
    folder, advice = home.bundle(order.run), "restore it, or submit the task again"
    if not folder.is_dir():
        raise Conflict(f"the bundle of task {order.task} is gone from {folder}; {advice}")
    found = verify(folder, trusted)
    if not (found.trusted and found.verdict and found.seal):
        raise Conflict(f"the bundle in {folder} does not verify ({found.faults[0]}); {advice}")
    if found.verdict.run != order.run:
        raise Conflict(f"the bundle in {folder} is that of run {found.verdict.run}; {advice}")
    return found.verdict, tuple(dict.fromkeys((*found.verdict.reasons, *found.seal.reasons)))
