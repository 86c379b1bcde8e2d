"""Whether the log bears out what the verdict and the seal claim. Pure: no I/O and no signatures."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator

from pydantic import JsonValue

from taskcell.core.checks import Stage
from taskcell.core.events.base import Entry, Source
from taskcell.core.result import CommandResult, Outcome
from taskcell.core.text import one_line
from taskcell.proof.statements import Seal, Verdict, exemptions
from taskcell.proof.visitors import VisitorBook


class Testimony:
    """What the log says on the points that were signed, in memory that does not grow with the log.

    It reads entries as plain data, so that an old bundle does not depend on today's event classes.
    """

    def __init__(self, verdict: Verdict, verdict_size: int, seal: Seal) -> None:
        self._verdict = verdict
        self._verdict_size = verdict_size
        self._seal = seal
        self._started: Entry | None = None
        self._ended: Entry | None = None
        self._taken: tuple[JsonValue, JsonValue] | None = None
        self._unlogged = list(_signed_results(verdict))
        self._attempts: Counter[str] = Counter()  # by check, since the last change was taken
        self._approvals = 0
        self._approvals_agree = True
        self._policy_version: JsonValue = 1
        self._visitors = VisitorBook()

    def hear(self, entry: Entry) -> None:
        match entry.type, entry.source:
            case "run.started", Source.HOST if self._started is None:
                self._started = entry
            case "run.ended", Source.HOST:
                self._ended = entry
            case _ if entry.seq >= self._verdict_size:
                pass
            case "change.taken", Source.HOST:
                self._taken = entry.data.get("commit"), entry.data.get("tree")
                self._attempts.clear()
            case "check.finished", Source.CHECK_VM if entry.data.get("role") == "check":
                self._hear_check(entry)
            case "approval.decided", Source.HOST:
                signed = self._verdict.approvals[self._approvals : self._approvals + 1]
                self._approvals_agree &= signed in ((), (entry.data.get("resolution"),))
                self._approvals += 1
            case "policy.changed", Source.HOST:
                self._policy_version = entry.data.get("version")
            case "visit.started", Source.HOST:
                self._visitors.hear(entry)

    def faults(self) -> Iterator[str]:
        verdict, seal = self._verdict, self._seal
        proven = verdict.outcome is not Outcome.NEEDS_REVIEW
        if self._started is not None:
            yield from _start_faults(verdict, self._started)
        elif proven:
            yield "the log has no run.started entry"
        if verdict.outcome is Outcome.PR and self._taken != (verdict.commit, verdict.tree):
            yield "the log does not show the verdict's commit and tree as the last change before it"
        for stage, result in self._unlogged:
            check = one_line(result.command)
            yield f"the log does not show the verdict's result, at the stage {stage}, for this check: {check}"
        for command, attempts in self._attempts.items():
            if proven and attempts > (1 + verdict.reruns) * verdict.checks.count(command):
                yield f"the log shows more reruns than the verdict allows of this check: {one_line(command)}"
        if any(getattr(verdict, name) != logged for name, logged in self._visitors.fields.items()):
            yield "the verdict and the log's visit.started entries disagree on who entered the VM, or how"
        # A verdict that was signed in recovery may know less than the log.
        yield from self._decision_faults(whole=proven or seal.complete)
        if not seal.complete:
            return
        if self._ended is None:
            yield "the seal says that the run is complete, but the log has no run.ended entry"
        elif _ending(self._ended) != (seal.outcome, [reason.code for reason in seal.reasons]):
            yield "the seal and the log's run.ended entry disagree on the outcome or its reasons"

    def _hear_check(self, entry: Entry) -> None:
        verdict, stage = self._verdict, entry.data.get("stage", "change")
        if stage != "restored" and entry.data.get("commit") not in self._commits_at(stage):
            return
        command = _at(entry.data, "result.command")
        if stage == "change" and isinstance(command, str) and command in verdict.checks:
            self._attempts[command] += 1
        self._unlogged = [
            (at, result) for at, result in self._unlogged if not (at == stage and _records(entry, result))
        ]

    def _commits_at(self, stage: JsonValue) -> tuple[str | None, ...]:
        verdict = self._verdict
        if stage == "base":
            return (verdict.base,)
        if verdict.outcome is Outcome.PR:
            return (verdict.commit,)
        inherited = verdict.parent.commit if verdict.parent else None
        return verdict.commit or inherited or verdict.base, verdict.base

    def _decision_faults(self, *, whole: bool) -> Iterator[str]:
        signed = len(self._verdict.approvals)
        if not self._approvals_agree or signed > self._approvals or (whole and signed < self._approvals):
            yield "the verdict and the log's approval.decided entries disagree"
        if whole and self._policy_version != self._verdict.policy_version:
            yield "the verdict and the log's policy.changed entries disagree on the policy's version"


def _signed_results(verdict: Verdict) -> Iterator[tuple[Stage, CommandResult]]:
    runs: list[tuple[Stage, CommandResult]] = [("change", result) for result in verdict.results]
    for check in verdict.examination.checks:
        if check.before:
            runs += [("base", result) for result in (*check.before.earlier, check.before.result)]
        if check.after:
            runs += [("change", result) for result in (*check.after.earlier, check.after.result)]
        # A change to nothing but the footing is the base once that is put back, so the base's run serves.
        if check.restored and check.restored != check.before:
            runs += [("restored", result) for result in (*check.restored.earlier, check.restored.result)]
    yield from dict.fromkeys(runs)


def _start_faults(verdict: Verdict, started: Entry) -> Iterator[str]:
    stated: dict[str, object] = {
        "task": verdict.task,
        "run": verdict.run,
        "project": verdict.project,
        "base.repository": verdict.repository,
        "base.commit": verdict.base,
        "spec.image": verdict.image_reference,
        "spec.env": verdict.env,
        "spec.services": [service.model_dump(mode="json") for service in verdict.services],
        "base.lineage.parent": verdict.parent and verdict.parent.model_dump(mode="json"),
        "spec.prepare": verdict.prepare,
        "spec.setup": verdict.setup,
        "spec.check": list(verdict.checks),
        "spec.may_change": list(verdict.may_change),
        "spec.known_failure": list(verdict.known_failures),
        "spec.junit": list(verdict.junit),
        "spec.reruns": verdict.reruns,
        "isolation.name": verdict.isolation.name,
        "isolation.enforcement": verdict.isolation.enforcement,
    }
    for path, signed in stated.items():
        # An older log lacks the later fields, which then mean none.
        if (_at(started.data, path) or None) != (signed or None):
            yield f"the verdict and the log's run.started entry disagree on {path}"
    policy = started.data.get("policy")
    canonical = json.dumps(policy, sort_keys=True, separators=(",", ":"))
    if verdict.policy not in (None, hashlib.sha256(canonical.encode()).hexdigest()):
        yield "the verdict's policy digest is not that of the policy in the log's run.started entry"
    patterns = (*_texts(_at(policy, "paths.footing")), *_texts(_at(policy, "paths.protected")))
    if exemptions(patterns) != verdict.exempt_paths:
        yield "the verdict and the log's run.started entry disagree on the paths that the policy exempts"


def _at(value: JsonValue, path: str) -> JsonValue:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _texts(value: JsonValue) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def _records(entry: Entry, result: CommandResult) -> bool:
    fields = "command", "exit_code", "timed_out", "output"
    return all(_at(entry.data, f"result.{field}") == getattr(result, field) for field in fields)


def _ending(ended: Entry) -> tuple[JsonValue, list[JsonValue]]:
    reasons = ended.data.get("reasons")
    codes = [_at(reason, "code") for reason in reasons] if isinstance(reasons, list) else []
    return ended.data.get("outcome"), codes
