"""Makes the best attempt's change this run's own, on this run's own checks."""

from collections.abc import Collection, Iterator

from taskcell.core.errors import RunFailure
from taskcell.core.events.attempts import AttemptAdopted
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.result import Outcome, TokenUse
from taskcell.delivery.workbench import Change
from taskcell.run.attempts.entrant import Entrant
from taskcell.run.attempts.ranking import candidates, explained
from taskcell.run.checks import Examiner
from taskcell.run.context import Context
from taskcell.run.keeping import keep_change
from taskcell.run.verdict import judge


def take_stock(context: Context) -> None:
    """Call it first, so that even a run that is cancelled names the attempts and what they spent.

    Raises `RunFailure` if there is nothing to decide among.
    """
    entrants, findings = context.order.entrants, context.findings
    if not entrants:
        return
    findings.attempts = explained(entrants, None)
    findings.tokens = sum((each.record.tokens for each in entrants), TokenUse())
    context.halt.check()
    if candidates(entrants):
        return
    findings.denied = tuple({(d.host, d.port, d.phase): d for each in entrants for d in each.denied}.values())
    for each in entrants:
        findings.failures += _reasons_of(each, {reason.code for reason in findings.failures})
    last = findings.failures.pop()
    raise RunFailure(last.code, last.message)


async def decide(context: Context) -> None:
    """Leaves in the findings what an agent's work would have. An unproven attempt stays unproven."""
    order, findings = context.order, context.findings
    examiner = await Examiner.of(context)
    await examiner.begin()
    failed: list[str | None] = []
    for entrant in candidates(order.entrants):
        change = await _adopt(context, entrant, failed)
        try:
            await examiner.check(change)
        except RunFailure:
            findings.objections += tuple(_reasons_of(entrant, ()))
            raise
        own = {reason.code for reason in judge(order.spec, findings)[1]}
        findings.objections += tuple(_reasons_of(entrant, own))
        if not entrant.record.proven or judge(order.spec, findings)[0] is Outcome.PR:
            return
        failed.append(entrant.tree)
        findings.attempts = explained(order.entrants, entrant, failed)


async def _adopt(context: Context, entrant: Entrant, failed: Collection[str | None]) -> Change:
    sealed, findings = entrant.sealed, context.findings
    assert sealed, "a candidate has a bundle"
    records = explained(context.order.entrants, entrant, failed)
    chosen = next(record for record in records if record.chosen)
    await context.journal.append(
        AttemptAdopted(slot=chosen.slot, run=chosen.run, seal_sha256=sealed.seal_sha256, why=chosen.why)
    )
    async with context.halt.scope():
        await context.parts.adopt(sealed.folder)
        change = await sealed.adopt(context.workbench)
    if change is None:
        raise RunFailure(
            ReasonCode.NO_CHANGE, f"The commit of run {chosen.run} changes no file. Submit again."
        )
    await keep_change(context, change, sealed.verdict.examination.tries)
    findings.attempts, findings.statement, findings.denied = records, entrant.statement, entrant.denied
    return change


def _reasons_of(entrant: Entrant, known: Collection[ReasonCode]) -> Iterator[Reason]:
    record = entrant.record
    for reason in entrant.reasons:
        if reason.code not in known:
            message = f"In attempt {record.slot} (run {record.run}): {reason.message}"
            yield Reason(code=reason.code, message=message)
