"""What a run comes back with."""

from enum import StrEnum
from typing import Literal

from taskcell.core.reasons import Reason
from taskcell.core.value import Value

Enforcement = Literal["full", "partial"]


class Outcome(StrEnum):
    PR = "pr"
    REPORT = "report"
    NEEDS_REVIEW = "needs_review"


class Isolation(Value):
    """What held the guest: `firecracker`, `qemu-kvm` or `qemu-emulated`. `why` explains `partial`."""

    name: str
    enforcement: Enforcement
    why: str | None = None


class TokenUse(Value):
    """As the provider counted them. `input` leaves out the tokens read from the provider's cache."""

    input: int = 0
    cached_input: int = 0
    output: int = 0

    @property
    def total(self) -> int:
        return self.input + self.cached_input + self.output

    def __add__(self, other: "TokenUse") -> "TokenUse":
        return TokenUse(
            input=self.input + other.input,
            cached_input=self.cached_input + other.cached_input,
            output=self.output + other.output,
        )


class CommandResult(Value):
    """How a setup, check or agent command ended. `exit_code` is 128 + N after signal N."""

    command: str
    exit_code: int
    timed_out: bool = False
    seconds: float
    output: str  # the blob that holds the head and tail of stdout and stderr

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and not self.timed_out


class Denial(Value):
    """A host that a guest was refused. `suggestion` is the rule that would allow it, if any rule could."""

    host: str
    port: int
    phase: str
    why: str
    suggestion: str | None = None
    count: int = 1


class Result(Value):
    """What `--json` prints."""

    task: str
    run: str
    outcome: Outcome
    reasons: tuple[Reason, ...] = ()
    base: str
    commit: str | None = None
    branch: str | None = None
    pr_url: str | None = None
    bundle: str
    isolation: str
    enforcement: Enforcement
    enforcement_why: str | None = None
    checks: tuple[CommandResult, ...] = ()
    chosen: str | None = None  # with --attempts, the run whose change this is
    tokens: TokenUse = TokenUse()
    denied: tuple[Denial, ...] = ()
