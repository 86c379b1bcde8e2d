"""A pull request's title, and its body, which is also `pr.md`. Pure.

Whatever taskcell did not write itself goes through `markup`.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from pydantic import ValidationError

from taskcell.core.approvals import Resolution
from taskcell.core.attempts import HEADINGS
from taskcell.core.checks import CheckOutcome, CheckRun, Listing, Standing
from taskcell.core.result import Denial, Outcome, TokenUse
from taskcell.core.task import TaskSpec
from taskcell.core.text import one_line
from taskcell.core.units import format_duration
from taskcell.delivery.markup import block, cell, defused, span
from taskcell.delivery.published import Kind
from taskcell.proof.statements import VerdictPredicate

BODY_LIMIT = 60_000  # bytes. GitHub's 65,536 characters is the least, and an acceptance adds a preface
_SIZES = ((20, 8000), (5, 3000), (1, 500))  # rows of a list, and characters of a quotation
_STANDINGS = {
    Standing.PASSED: "✅ passed",
    Standing.FLAKY: "⚠️ passed on a rerun",
    Standing.EXCUSED: "⚠️ known failures only",
    Standing.FAILED: "❌ failed",
    Standing.WEAKENED: "❌ weakened",
    Standing.UNFINISHED: "❌ did not finish",
}


def title_of(spec: TaskSpec) -> str:
    return defused(one_line(spec.title, 100))


def describe_change(
    spec: TaskSpec, verdict: VerdictPredicate, account: str, tokens: TokenUse, denied: Sequence[Denial]
) -> str:
    """`account` is the agent's last words. Lists and quotations shrink until the body fits any forge."""
    for rows, characters in _SIZES:
        parts = [
            *_verdict(verdict, rows),
            *_summary(spec, account, characters),
            *_checks(verdict, rows),
            *_attempts(verdict),
            *_allowances(verdict, rows),
            *_dependencies(verdict, rows),
            *_oversight(verdict, denied, rows),
            *_visitors(verdict, rows),
            *_proof(verdict, tokens),
        ]
        body = "\n\n".join(parts) + "\n"
        if len(body.encode(errors="replace")) <= BODY_LIMIT:
            return body
    return "\n\n".join([*_verdict(verdict, 1), *_visitors(verdict, 1), *_proof(verdict, tokens)]) + "\n"


def _verdict(verdict: VerdictPredicate, rows: int) -> Iterator[str]:
    commit = f"`{(verdict.commit or '')[:12]}`"
    if verdict.outcome is Outcome.PR:
        excused = any(check.standing is Standing.EXCUSED for check in verdict.examination.checks)
        but = ", apart from the failures that the task declared as known" if excused else ""
        yield "## ✅ Proven"
        yield f"Every check passed on {commit} in a fresh VM with no agent in it{but}."
    else:
        yield "## ❌ Needs review"
        yield f"Commit {commit} is **not proven**."
        yield _list([f"**{reason.code}**: {span(reason.message, 600)}" for reason in verdict.reasons], rows)


def _summary(spec: TaskSpec, account: str, characters: int) -> Iterator[str]:
    yield "### Task"
    yield block(spec.prompt or spec.command or spec.title, characters // 2)
    if account.strip():
        yield "### Summary, in the agent's own words (not checked)"
        yield block(account, characters)


def _checks(verdict: VerdictPredicate, rows: int) -> Iterator[str]:
    examination = verdict.examination
    if not examination.checks:
        return
    yield "### Checks"
    lines = [
        (cell(check.command, 120), _run(check.before), _run(check.after), _STANDINGS[check.standing])
        for check in examination.checks
    ]
    yield _table(("Check", "Before", "After", "Result"), lines, len(lines))
    for check in examination.checks:
        if notes := list(_notes(check, rows)):
            yield f"In {span(check.command, 120)}:"
            yield _list(notes, len(notes))
    if examination.restored and any(check.restored for check in examination.checks):
        restored = _names(examination.restored, rows)
        yield f"The checks also ran with these as they were at the base: {restored}."
    if examination.tries > 1:
        yield f"The agent took {examination.tries} tries, and each was checked afresh."


def _run(run: CheckRun | None) -> str:
    if run is None:
        return "not run"
    result = run.result
    ending = (
        "timed out"
        if result.timed_out
        else "passed"
        if result.passed
        else f"failed (exit {result.exit_code})"
    )
    return f"{ending} in {format_duration(result.seconds)}" + (f": {run.tally.phrase()}" if run.tally else "")


def _notes(check: CheckOutcome, rows: int) -> Iterator[str]:
    if check.standing is not Standing.PASSED:
        yield span(check.why, 400)
    if check.after and check.after.earlier:
        yield f"Failed attempts that were rerun: {len(check.after.earlier)}"
    if moved := check.movement:
        for label, listing in (
            ("Now failing", moved.broken),
            ("Gone", moved.vanished),
            ("Now skipped", moved.newly_skipped),
            ("Fixed", moved.fixed),
            ("New", moved.added),
            ("Known to fail", moved.known_failing),
        ):
            if listing:
                yield f"{label}: {_names(listing, rows)}"


def _attempts(verdict: VerdictPredicate) -> Iterator[str]:
    if verdict.attempts:
        yield "### Attempts"
        lines = [attempt.row for attempt in verdict.attempts]
        yield _table(HEADINGS, lines, len(lines))
    if (chosen := verdict.chosen) and chosen.approvals:
        yield f"Approvals decided in attempt {chosen.slot}, which its own bundle lists: {chosen.approvals}."


def _allowances(verdict: VerdictPredicate, rows: int) -> Iterator[str]:
    lines = []
    if verdict.may_change:
        lines.append(f"`--may-change` allowed edits to {_names(Listing.of(verdict.may_change), rows)}.")
    if edited := verdict.examination.on_purpose:
        lines.append(f"**Read these edits, which no check can vouch for:** {_names(edited, rows)}.")
    if verdict.known_failures:
        lines.append(f"Known failures: {_names(Listing.of(verdict.known_failures), rows)}.")
    if verdict.reruns:
        lines.append(f"Reruns allowed for a failed check: {verdict.reruns}.")
    if lines:
        yield "### What the task allowed"
        yield _list(lines, len(lines))


def _dependencies(verdict: VerdictPredicate, rows: int) -> Iterator[str]:
    lines = [
        (
            cell(change.name, 80),
            "not there" if change.before is None else cell(change.before or "any", 80),
            "removed" if change.after is None else cell(change.after or "any", 80),
            cell(change.file, 80),
        )
        for change in verdict.examination.dependencies
    ]
    if lines:
        yield "### Dependency changes"
        yield _table(("Dependency", "Before", "After", "File"), lines, 2 * rows)


def _oversight(verdict: VerdictPredicate, denied: Sequence[Denial], rows: int) -> Iterator[str]:
    approvals = []
    for stored in verdict.approvals:
        with suppress(ValidationError):
            approvals.append(span(Resolution.model_validate(stored).describe(), 300))
    hosts = [f"{span(f'{d.host}:{d.port}')} in the {span(d.phase)} phase ({d.count})" for d in denied]
    yield "### Approvals and denied hosts"
    for label, lines in (("Approvals", approvals), ("Denied hosts", hosts)):
        yield f"{label}:\n\n{_list(lines, rows)}" if lines else f"{label}: none."


def _visitors(verdict: VerdictPredicate, rows: int) -> Iterator[str]:
    if verdict.visitors:
        yield "### Who entered the work VM"
        yield _list([span(visitor.describe(), 200) for visitor in verdict.visitors], rows)
    if verdict.model_unseen:
        yield "A dsh outside the VM worked in it, and **no model call passed through the gateway**."


def _proof(verdict: VerdictPredicate, tokens: TokenUse) -> Iterator[str]:
    ref = Kind.VERDICT.ref(verdict.commit or "")
    used = f"{tokens.input:,} in, {tokens.cached_input:,} from the cache, {tokens.output:,} out"
    facts = [
        f"Run `{verdict.run}`, from base `{verdict.base[:12]}`",
        f"Isolation: {verdict.isolation.name}, {verdict.isolation.enforcement} enforcement",
        f"Tokens: {used if tokens.total else 'none used'}",
    ]
    if parent := verdict.parent:
        facts.insert(1, f"It {parent.describe()}, and covers the whole change from the base")
    yield "### Proof"
    yield _list(facts, len(facts))
    yield "This text can be edited, and the signed verdict cannot. To verify it, with the host's public key:"
    yield (
        f"```sh\ngit fetch origin {verdict.commit} {ref}:{ref}\n"
        f"taskcell verify --repo . --commit {verdict.commit} --key taskcell.pem\n```"
    )
    yield "The log's checkpoint when the verdict was signed:"
    yield f"```text\n{verdict.checkpoint.rstrip()}\n```"


def _names(listing: Listing, rows: int) -> str:
    shown = listing.names[:rows]
    more = listing.total - len(shown)
    return ", ".join(map(span, shown)) + (f" and {more} more" if more else "")


def _list(lines: Sequence[str], rows: int) -> str:
    more = [f"and {len(lines) - rows} more"] if len(lines) > rows else []
    return "\n".join(f"- {line}" for line in [*lines[:rows], *more])


def _table(head: Sequence[str], lines: Sequence[Sequence[str]], rows: int) -> str:
    table = "\n".join(f"| {' | '.join(line)} |" for line in [head, ["---"] * len(head), *lines[:rows]])
    return table + (f"\n\nAnd {len(lines) - rows} more." if len(lines) > rows else "")
