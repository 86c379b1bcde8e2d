"""A run's turns, and what it took over from an earlier run."""

from taskcell.core.events.base import Event
from taskcell.core.lineage import Ancestor, Turn
from taskcell.core.reasons import Reason
from taskcell.core.text import one_line


class TurnPrompted(Event):
    type = "turn.prompted"
    blob_fields = ("prompt",)
    prompt: str  # blob of all that the agent is told, taskcell's notes included

    def describe(self) -> str:
        return "the agent is given its prompt"


class ParentAdopted(Event):
    """With it, and `turns.bundle`, a follow-up needs no bundle but its own parent's."""

    type = "parent.adopted"
    headline = True
    blob_fields = ("history",)
    parent: Ancestor
    turns: tuple[Turn, ...]
    history: str | None  # blob of dsh's session file. The session's later entries go on from its end
    doubts: tuple[Reason, ...] = ()  # about the parent's log, which this run's verdict must repeat

    def describe(self) -> str:
        return f"this run {self.parent.describe()}"


class ReplayDiverged(Event):
    """Only the first difference is logged."""

    type = "replay.diverged"
    headline = True
    where: str
    call: int | None = None  # the recording's number for the model call that showed it
    tool: str | None = None
    diff: str = ""

    def describe(self) -> str:
        return f"the replay diverged: {one_line(self.where, 300)}"
