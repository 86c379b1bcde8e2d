"""All that a run has learnt so far. The verdict is a function of this and the task."""

from dataclasses import dataclass, field

from taskcell.core.attempts import AttemptRecord
from taskcell.core.checks import Examination
from taskcell.core.reasons import Reason
from taskcell.core.result import CommandResult, Denial, TokenUse
from taskcell.delivery.workbench import Change
from taskcell_images import Images


@dataclass
class Findings:
    images: Images | None = None
    statement: str = ""  # the agent's last words, which prove nothing
    change: Change | None = None
    bad_citations: list[str] = field(default_factory=list)
    examination: Examination = field(default_factory=Examination)  # always of `change`
    objections: tuple[Reason, ...] = ()  # from reading `change`
    allowed: tuple[str, ...] = ()  # its protected paths that --may-change let through
    stranded: tuple[Reason, ...] = ()  # work that no commit holds: edits inside submodules
    divergence: tuple[Reason, ...] = ()
    setbacks: tuple[Reason, ...] = ()  # why the agent was last sent back to work
    failures: list[Reason] = field(default_factory=list)  # what cut the run short
    shortages: list[Reason] = field(default_factory=list)  # memory or disk that a guest ran out of
    attempts: tuple[AttemptRecord, ...] = ()
    denied: tuple[Denial, ...] = ()  # in the attempt that a deciding run speaks for
    tokens: TokenUse = field(default_factory=TokenUse)

    @property
    def checks(self) -> list[CommandResult]:
        """The final results on the change."""
        return [outcome.after.result for outcome in self.examination.checks if outcome.after]
