"""Seals a run that could not conclude: its worker died or stopped, or its log failed.

A signed verdict is final, so a run that got that far has its delivery finished. Otherwise an open pull
request could stand behind a result that says the host was lost.
"""

import asyncio
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from taskcell.core.events import event_of
from taskcell.core.events.delivery import DeliveryFinished, DeliveryStarted
from taskcell.core.events.lifecycle import ChangeTaken, Notice, RunEnded, RunStarted
from taskcell.core.events.lineage import ParentAdopted
from taskcell.core.events.model import ModelFailed, ModelResponded
from taskcell.core.events.network import EgressDenied
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.result import Denial, Outcome, Result, TokenUse
from taskcell.core.task import TaskSpec
from taskcell.core.text import one_line
from taskcell.policy.document import Policy
from taskcell.proof import BundleWriter, Delivery, Log, Seal, Verdict, read_entries, read_seal, read_verdict
from taskcell.proof.visitors import VisitorBook
from taskcell.run.ending.conclusion import add_body, result_of, seal_of, unproven_verdict
from taskcell.run.ending.delivering import BODY, deliver_verdict
from taskcell.run.order import Order, Site

_WORKER_STOPPED = "The worker stopped before this run had ended. Submit the task again."
_RESUMED = "The run was cut off after its verdict was signed, and its delivery is taken up again."


@dataclass
class _Progress:
    """What only the log knows."""

    known: dict[str, object] = field(default_factory=dict)  # of the verdict's fields
    tokens: TokenUse = field(default_factory=TokenUse)
    denials: dict[tuple[str, int, str], Denial] = field(default_factory=dict)
    policy: Policy | None = None  # that it started with
    doubts: tuple[Reason, ...] = ()  # inherited from its parent
    delivering: bool = False
    delivery: Delivery | None = None

    @property
    def denied(self) -> tuple[Denial, ...]:
        return tuple(self.denials.values())


async def seal_abandoned(
    site: Site, order: Order, why: str = _WORKER_STOPPED, *, delivering: bool = False
) -> Result:
    """A run that was already sealed keeps its result. Any change that it had taken stays in its bundle.

    `delivering` says that it had begun to, whatever its log shows.
    """
    folder = site.home.bundle(order.run)
    await asyncio.to_thread(shutil.rmtree, site.home.workbench(order.run), ignore_errors=True)
    verdict, seal = read_verdict(folder), read_seal(folder)
    if verdict and seal:
        return result_of(verdict, seal, folder)

    log = await Log.reopen(folder, order.origin, site.signer)
    try:
        bundle = BundleWriter(folder, log, site.signer)
        if log.size == 0:
            await log.append(order.started(site))
        progress = await asyncio.to_thread(_progress_of, folder, order.spec)
        progress.delivering |= delivering and verdict is not None
        order = replace(order, policy=progress.policy or order.policy)
        reasons = (Reason(code=ReasonCode.HOST_LOST, message=why), *progress.doubts)
        if verdict is None:
            verdict = unproven_verdict(site, order, reasons).model_copy(update=progress.known)
            await bundle.sign_verdict(verdict)
        if verdict.outcome is Outcome.PR or progress.delivering:
            seal = await _resume(site, order, verdict, progress, log, bundle)
        else:
            seal = Seal(
                outcome=Outcome.NEEDS_REVIEW,
                reasons=reasons,
                tokens=progress.tokens,
                denied=progress.denied,
                complete=False,
            )
        await log.append(RunEnded(outcome=seal.outcome, reasons=seal.reasons))
        await bundle.seal(seal)
    finally:
        await log.close()
    return result_of(verdict, seal, folder)


def unsealed_result(site: Site, order: Order, error: Exception) -> Result:
    """For when even `seal_abandoned` has failed, since a task must end."""
    message = (
        f"The run stopped, and its bundle could not be sealed: {one_line(str(error))}. "
        "Put that right, and submit the task again."
    )
    isolation = site.launcher.driver.isolation
    return Result(
        task=order.task,
        run=order.run,
        outcome=Outcome.NEEDS_REVIEW,
        reasons=(Reason(code=ReasonCode.HOST_LOST, message=message),),
        base=order.base.commit,
        bundle=str(site.home.bundle(order.run)),
        isolation=isolation.name,
        enforcement=isolation.enforcement,
        enforcement_why=isolation.why,
    )


async def _resume(
    site: Site, order: Order, verdict: Verdict, progress: _Progress, log: Log, bundle: BundleWriter
) -> Seal:
    await log.append(Notice(message=_RESUMED))
    if not (log.folder / BODY).exists():
        await add_body(site, order, bundle, "", progress.tokens, progress.denied)
    delivery = progress.delivery
    troubles: tuple[Reason, ...] = ()
    if delivery is None:
        delivery, troubles = await deliver_verdict(site, order, verdict, log)
    if troubles and progress.delivering:
        message = (
            f"The worker stopped in the middle of delivering, so {order.branch} and a pull request "
            f"from it may already be in {order.base.repository}. Look there before you submit again."
        )
        troubles += (Reason(code=ReasonCode.HOST_LOST, message=message),)
    return seal_of(order, verdict, delivery, troubles, progress.tokens, progress.denied)


def _progress_of(folder: Path, spec: TaskSpec) -> _Progress:
    progress = _Progress(known=VisitorBook.read(folder).fields)
    for entry in read_entries(folder):
        match event_of(entry):
            case RunStarted(isolation=isolation, policy=policy):
                progress.policy = Policy.model_validate(policy)
                progress.known["isolation"] = isolation
            case ParentAdopted(doubts=doubts):
                progress.doubts = doubts
            case ChangeTaken(commit=commit, tree=tree) if not spec.report:  # whose edits go nowhere
                progress.known |= {"commit": commit, "tree": tree}
            case ModelResponded(tokens=used) | ModelFailed(tokens=used):
                progress.tokens += used
            case EgressDenied() as event:
                denial = Denial.model_validate(event.model_dump(include=set(Denial.model_fields)))
                progress.denials[denial.host, denial.port, denial.phase] = denial
            case DeliveryStarted():
                progress.delivering = True
            case DeliveryFinished(branch=branch, pr_url=pr_url):
                progress.delivery = Delivery(branch=branch, pr_url=pr_url)
    return progress
