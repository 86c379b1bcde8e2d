"""Whether a verdict and a seal can be true on their own terms. Pure: no I/O and no signatures."""

from collections.abc import Iterator

from taskcell.core.checks import CheckOutcome, CheckRun, Standing
from taskcell.core.result import Outcome
from taskcell.core.text import one_line
from taskcell.proof.statements import Seal, Verdict


def seal_faults(verdict: Verdict, seal: Seal) -> Iterator[str]:
    if seal.outcome not in (verdict.outcome, Outcome.NEEDS_REVIEW):
        yield f"the seal claims {seal.outcome}, but the verdict is {verdict.outcome}"
    yield from _reason_faults("seal", seal)
    if seal.outcome is Outcome.PR and seal.delivery is None and verdict.repository and not verdict.slot:
        yield "the seal claims pr, but names no delivery"


def verdict_faults(verdict: Verdict) -> Iterator[str]:
    yield from _reason_faults("verdict", verdict)
    if verdict.outcome is Outcome.PR and not (verdict.commit and verdict.tree and verdict.checks):
        yield "the verdict claims pr without a commit, its tree and at least one check"
    if verdict.outcome is Outcome.PR and verdict.attempts:
        chosen = [(each.proven, each.commit) for each in verdict.attempts if each.chosen]
        if chosen != [(True, verdict.commit)]:
            yield "the verdict claims pr, but its commit is not that of one chosen, proven attempt"
    if verdict.outcome is Outcome.REPORT and not verdict.report_sha256:
        yield "the verdict claims report, but names no report"
    if verdict.outcome is not Outcome.NEEDS_REVIEW:
        yield from (f"the verdict claims {verdict.outcome}, but {flaw}" for flaw in _flaws(verdict))


def _reason_faults(name: str, claim: Verdict | Seal) -> Iterator[str]:
    if (claim.outcome is Outcome.NEEDS_REVIEW) != bool(claim.reasons):
        yield f"the {name} claims {claim.outcome} with {len(claim.reasons)} reasons for review"


def _flaws(verdict: Verdict) -> Iterator[str]:
    examined = verdict.examination.checks  # none in the earliest verdicts
    excused = {check.command for check in examined if _excused(verdict, check)}
    failed = {result.command for result in verdict.results if not result.passed} - excused
    failed |= {check.command for check in examined if not check.standing.counts}
    unrun = set(verdict.checks) - {result.command for result in verdict.results}
    for command in sorted(failed | unrun):
        yield f"this check did not pass: {one_line(command)}"
    if examined and (
        tuple(check.command for check in examined) != verdict.checks
        or tuple(check.after and check.after.result for check in examined) != verdict.results
    ):
        yield "its examination is not of its checks and results"
    for check in examined:
        if check.after and len(check.after.earlier) > verdict.reruns:
            yield f"this check was rerun more often than it allows: {one_line(check.command)}"
        if check.restored and _broke(check.restored) and not verdict.known_failures:
            yield f"this check failed with the base's tests restored: {one_line(check.command)}"


def _broke(restored: CheckRun) -> bool:
    """Without the change's new tests, a run can fall short of its coverage though none of its tests fails."""
    return not restored.result.passed and (restored.tally is None or restored.tally.failed > 0)


def _excused(verdict: Verdict, check: CheckOutcome) -> bool:
    """A report's one run is on the base itself."""
    on_base = check.after if verdict.outcome is Outcome.REPORT else check.before
    declared = check.standing is Standing.EXCUSED and bool(verdict.known_failures)
    return declared and on_base is not None and not on_base.result.passed
