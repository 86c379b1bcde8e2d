"""Signs the verdict, delivers what was proven, and seals the bundle, in that order."""

import asyncio
import hashlib
from collections.abc import Sequence
from pathlib import Path

from taskcell.core.events.lifecycle import Notice, RunEnded
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.result import Denial, Outcome, Result, TokenUse
from taskcell.proof import BundleWriter, Delivery, Seal, Verdict
from taskcell.proof.layout import VERDICT
from taskcell.proof.statements import VerdictPredicate, exemptions
from taskcell.proof.stored import read_predicate
from taskcell.proof.visitors import VisitorBook
from taskcell.run.context import Context
from taskcell.run.ending.delivering import BODY, deliver_verdict
from taskcell.run.ending.pull_request import describe_change
from taskcell.run.order import Order, Site
from taskcell.run.prompts import whole_task
from taskcell.run.scrutiny import scrutinise
from taskcell.run.verdict import judge


async def conclude(context: Context) -> Result:
    site, order, findings = context.site, context.order, context.findings
    denied = (*findings.denied, *context.network.denied)
    verdict = await _sign(context)
    if verdict.commit:
        await add_body(site, order, context.bundle, findings.statement, findings.tokens, denied)
    delivery: Delivery | None = None
    troubles: tuple[Reason, ...] = ()
    if await _goes_out(context, verdict):
        delivery, troubles = await deliver_verdict(site, order, verdict, context.journal, context.workbench)
    seal = seal_of(order, verdict, delivery, troubles, findings.tokens, denied)
    await context.journal.append(RunEnded(outcome=seal.outcome, reasons=seal.reasons))
    await context.bundle.seal(seal)
    return result_of(verdict, seal, site.home.bundle(order.run))


async def add_body(
    site: Site, order: Order, bundle: BundleWriter, account: str, tokens: TokenUse, denied: Sequence[Denial]
) -> None:
    """From the verdict as it was signed, since the body quotes its checkpoint."""
    signed = read_predicate(site.home.bundle(order.run) / VERDICT, VerdictPredicate)
    assert signed, "the verdict is signed first"
    text = describe_change(whole_task(order.spec, order.base.lineage), signed, account, tokens, denied)
    await bundle.add(BODY, text.encode(errors="replace"))


def seal_of(
    order: Order,
    verdict: Verdict,
    delivery: Delivery | None,
    troubles: tuple[Reason, ...],
    tokens: TokenUse,
    denied: tuple[Denial, ...],
) -> Seal:
    """`troubles` are those of the delivery."""
    outcome = Outcome.NEEDS_REVIEW if troubles else verdict.outcome
    if order.spec.reprove and outcome is not Outcome.PR:
        delivery = None  # only the verdict went out
    reasons = (*verdict.reasons, *troubles)
    return Seal(outcome=outcome, reasons=reasons, delivery=delivery, tokens=tokens, denied=denied)


def unproven_verdict(site: Site, order: Order, reasons: tuple[Reason, ...]) -> Verdict:
    """All that is known of a run before it starts."""
    return Verdict(
        task=order.task,
        run=order.run,
        project=order.project,
        repository=order.base.repository,
        base=order.base.commit,
        parent=order.base.lineage.parent if order.base.lineage else None,
        outcome=Outcome.NEEDS_REVIEW,
        reasons=reasons,
        image_reference=order.spec.image,
        env=order.spec.env,
        services=order.spec.services,
        prepare=order.spec.prepare,
        setup=order.spec.setup,
        checks=order.spec.check,
        may_change=order.spec.may_change,
        known_failures=order.spec.known_failure,
        junit=order.spec.junit,
        reruns=order.spec.reruns,
        slot=order.slot,
        exempt_paths=exemptions((*order.policy.paths.footing, *order.policy.paths.protected)),
        policy=order.policy.digest,
        isolation=site.launcher.driver.isolation,
    )


def result_of(verdict: Verdict, seal: Seal, bundle: Path) -> Result:
    return Result(
        task=verdict.task,
        run=verdict.run,
        outcome=seal.outcome,
        reasons=seal.reasons,
        base=verdict.base,
        commit=verdict.commit,
        branch=seal.delivery.branch if seal.delivery else None,
        pr_url=seal.delivery.pr_url if seal.delivery else None,
        bundle=str(bundle),
        isolation=verdict.isolation.name,
        enforcement=verdict.isolation.enforcement,
        enforcement_why=verdict.isolation.why,
        checks=verdict.results,
        chosen=verdict.chosen.run if verdict.chosen else None,
        tokens=seal.tokens,
        denied=seal.denied,
    )


async def _sign(context: Context) -> Verdict:
    order, findings = context.order, context.findings
    outcome, reasons = judge(order.spec, findings)
    known: dict[str, object] = {"outcome": outcome, "results": tuple(findings.checks)}
    known["examination"], known["attempts"] = findings.examination, findings.attempts
    known["approvals"] = tuple(resolution.model_dump(mode="json") for resolution in context.switch.approvals)
    known["policy_version"] = context.switch.version
    known |= (await asyncio.to_thread(VisitorBook.read, context.site.home.bundle(order.run))).fields
    if images := findings.images:
        known |= {"image": images.root.digest, "system": images.system.digest}
        known |= {"kernel": images.kernel.digest, "initramfs": images.initramfs.digest}
    if order.spec.report and findings.statement.strip():
        report = findings.statement.encode(errors="replace")
        await context.bundle.add("report.md", report)
        known["report_sha256"] = hashlib.sha256(report).hexdigest()
    if findings.change and not order.spec.report:
        known |= {"commit": findings.change.commit, "tree": findings.change.tree}
    verdict = unproven_verdict(context.site, order, reasons).model_copy(update=known)
    await context.bundle.sign_verdict(verdict)
    return verdict


async def _goes_out(context: Context, verdict: Verdict) -> bool:
    order, change = context.order, context.findings.change
    codes = {reason.code for reason in verdict.reasons}
    if change is None or verdict.commit is None or ReasonCode.CANCELLED in codes:
        return False
    if not order.base.repository or (order.spec.sandbox and context.findings.failures):
        return False
    if verdict.outcome is Outcome.PR or order.spec.reprove:
        return True
    if not (order.spec.draft and order.base.target):
        return False
    # The verdict of a run that was cut short may name neither of these, so look again.
    scrutiny = await scrutinise(context, change)
    codes |= {reason.code for reason in scrutiny.reasons}
    if ReasonCode.SECRET_IN_CHANGE in codes:
        why = "the change holds a secret"
    elif ReasonCode.PROTECTED_PATH in codes or scrutiny.allowed:
        why = "the change touches protected paths, which the forge might run before anyone has read them"
    else:
        return True
    await context.journal.append(Notice(message=f"No draft is opened, because {why}."))
    return False
