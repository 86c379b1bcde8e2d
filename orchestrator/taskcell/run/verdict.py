"""Judges a run's findings. Pure."""

from collections.abc import Iterator

from taskcell.core.checks import Examination, Standing
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.result import Outcome
from taskcell.core.task import TaskSpec
from taskcell.core.text import one_line
from taskcell.run.findings import Findings


def judge(spec: TaskSpec, findings: Findings) -> tuple[Outcome, tuple[Reason, ...]]:
    reasons = list(_cut_short(findings) if findings.failures else _unproven(spec, findings))
    reasons += [*findings.objections, *(() if spec.report else findings.stranded), *findings.divergence]
    if not reasons:
        return Outcome.REPORT if spec.report else Outcome.PR, ()
    # A shortage that the agent worked around is no fault. When the run failed, it is the likely cause.
    return Outcome.NEEDS_REVIEW, tuple(dict.fromkeys([*findings.shortages, *reasons]))


def _cut_short(findings: Findings) -> Iterator[Reason]:
    """What the checks had shown by then stands beside whatever ended the run."""
    yield from findings.failures
    shown = list(check_faults(findings.examination))
    is_checked = any(outcome.after for outcome in findings.examination.checks)
    yield from shown if shown or is_checked else findings.setbacks


def _unproven(spec: TaskSpec, findings: Findings) -> Iterator[Reason]:
    if spec.report:
        yield from _report_faults(findings)
    elif findings.change is None and findings.stranded:
        return
    elif findings.change is None:
        yield Reason(
            code=ReasonCode.NO_CHANGE,
            message="Nothing in the sandbox's workspace was changed, so there is nothing to deliver."
            if spec.sandbox
            else "The agent changed nothing. Read its last words in the log; for a question use --report.",
        )
        return
    elif not spec.check:
        fix = "create the next sandbox" if spec.sandbox else "submit again"
        yield Reason(
            code=ReasonCode.NO_CHECKS,
            message="Nothing proves this change, because the task has no checks. "
            f"Review it yourself, or {fix} with --check.",
        )
    examination = findings.examination
    counted = tuple(outcome.command for outcome in examination.checks if outcome.standing.counts)
    if counted != spec.check:
        unfinished = "Not every check ran to its end. Read the log, and submit again."
        yield from list(check_faults(examination)) or [
            Reason(code=ReasonCode.CHECKS_FAILED, message=unfinished)
        ]


def _report_faults(findings: Findings) -> Iterator[Reason]:
    if not findings.statement.strip():
        yield Reason(
            code=ReasonCode.EMPTY_REPORT,
            message="The agent finished without a report. With --command, print the report on stdout.",
        )
    if bad := findings.bad_citations:
        more = f"; and {len(bad) - 5} more" if len(bad) > 5 else ""
        yield Reason(
            code=ReasonCode.BAD_CITATION,
            message=f"The report links to what its commit does not have: {'; '.join(bad[:5])}{more}. "
            "Check its claims before you rely on it.",
        )


def check_faults(examination: Examination) -> Iterator[Reason]:
    if failed := _clauses(examination, Standing.FAILED):
        yield Reason(
            code=ReasonCode.CHECKS_FAILED,
            message=f"In a fresh VM, {failed}. "
            "Read the output, then finish the work yourself or submit again with what it shows.",
        )
    if weakened := _clauses(examination, Standing.WEAKENED):
        paths = f" The change touches {examination.restored.phrase()}." if examination.restored else ""
        yield Reason(
            code=ReasonCode.CHECKS_WEAKENED,
            message=f"{weakened}.{paths} Review the change. If the task is meant to alter what the checks "
            "rest on, submit again with --may-change for those files.",
        )


def _clauses(examination: Examination, standing: Standing) -> str:
    return "; ".join(
        f"`{one_line(outcome.command, 80)}` {outcome.why}"
        for outcome in examination.checks
        if outcome.standing is standing
    )
