"""What the deciding run of a task with `--attempts` signs about each attempt."""

from taskcell.core.reasons import ReasonCode
from taskcell.core.result import Isolation, TokenUse
from taskcell.core.value import Value

HEADINGS = ("Attempt", "Run", "Result", "Change", "Choice")


class Size(Value):
    """Of a change, as `git diff --shortstat -M` counts lines."""

    files: int
    insertions: int
    deletions: int

    @property
    def lines(self) -> int:
        return self.insertions + self.deletions

    def __str__(self) -> str:
        return f"{self.files} file{'s' * (self.files != 1)}, +{self.insertions} -{self.deletions}"


class AttemptRecord(Value):
    """From the attempt's own verified bundle. Without one, it has no `seal_sha256` and tells nothing."""

    slot: int  # from 1
    run: str
    seal_sha256: str | None = None  # of its attestation.json
    proven: bool = False
    reasons: tuple[ReasonCode, ...] = ()
    commit: str | None = None
    size: Size | None = None
    tokens: TokenUse = TokenUse()
    isolation: Isolation | None = None
    policy: str | None = None
    policy_version: int = 1
    approvals: int = 0
    chosen: bool = False  # its change is the deciding run's
    why: str = ""  # it was chosen, or passed over

    @property
    def row(self) -> tuple[str, ...]:
        """Under `HEADINGS`. None of it is a guest's text."""
        result = "proven" if self.proven else ", ".join(self.reasons)
        choice = f"{'chosen' if self.chosen else 'not chosen'}: {self.why}"
        return str(self.slot), self.run, result, str(self.size or "none"), choice
