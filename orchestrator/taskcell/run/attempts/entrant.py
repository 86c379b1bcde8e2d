"""An ended attempt, as the deciding run knows it: by its verified bundle alone."""

from dataclasses import dataclass
from typing import Self

from taskcell.core.attempts import AttemptRecord, Size
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.result import Denial, Outcome
from taskcell.proof import read_entries
from taskcell.proof.layout import CHANGE
from taskcell.proof.summary.account import account_of
from taskcell.proof.summary.record import Record
from taskcell.run.sealed import SealedRun


@dataclass(frozen=True)
class Entrant:
    record: AttemptRecord  # with a size exactly if its change can be adopted
    reasons: tuple[Reason, ...] = ()
    passed: int = 0  # checks
    tree: str | None = None
    statement: str = ""
    denied: tuple[Denial, ...] = ()
    sealed: SealedRun | None = None

    @classmethod
    def of(cls, slot: int, sealed: SealedRun) -> Self:
        """Blocks."""
        verdict, seal, log = sealed.verdict, sealed.seal, Record()
        for entry in read_entries(sealed.folder):
            log.take(entry)
        reasons = tuple(dict.fromkeys((*verdict.reasons, *seal.reasons)))
        size = None
        if (taken := log.change) and taken.commit == verdict.commit and (sealed.folder / CHANGE).is_file():
            size = Size(files=taken.files, insertions=taken.insertions, deletions=taken.deletions)
        record = AttemptRecord(
            slot=slot,
            run=verdict.run,
            seal_sha256=sealed.seal_sha256,
            proven=seal.outcome is Outcome.PR,
            reasons=tuple(dict.fromkeys(reason.code for reason in reasons)),
            commit=verdict.commit,
            size=size,
            tokens=seal.tokens,
            isolation=verdict.isolation,
            policy=verdict.policy,
            policy_version=verdict.policy_version,
            approvals=len(verdict.approvals),
        )
        passed = sum(check.standing.counts for check in verdict.examination.checks)
        account = account_of(sealed.folder, log.last_words)
        return cls(
            record, reasons, passed, verdict.tree, account.text if account else "", seal.denied, sealed
        )

    @classmethod
    def unreadable(cls, slot: int, run: str, why: str) -> Self:
        reason = Reason(code=ReasonCode.HOST_LOST, message=f"Its work cannot be used: {why}.")
        return cls(AttemptRecord(slot=slot, run=run, reasons=(reason.code,)), (reason,))
