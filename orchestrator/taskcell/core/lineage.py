"""How a task follows an earlier one: as it is asked for, as it is pinned, and as it is signed."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from taskcell.core.ids import ID
from taskcell.core.value import Value

FollowUp = Literal["resume", "fork", "replay"]
MAX_TURNS = 200  # that a task can inherit


class Parent(Value):
    """`TaskSpec.parent`. The task's `ref` must be the parent's base commit."""

    kind: FollowUp
    task: Annotated[str, Field(pattern=f"^{ID}$")]
    turn: Annotated[int, Field(ge=0, strict=True)] | None = None  # a fork's last; by default the latest

    @model_validator(mode="after")
    def _only_forks_choose(self) -> Self:
        if self.turn is not None and self.kind != "fork":
            raise ValueError("only a fork starts from a chosen turn; leave out turn")
        return self


class Ancestor(Value):
    """The bundle that a run was built from."""

    kind: FollowUp
    task: str
    run: str
    seal_sha256: str  # of its attestation.json
    turn: int  # the run starts where this turn ended; 0 is the base
    commit: str | None = None  # the whole change as that turn left it, which is what a report is about

    def describe(self) -> str:
        after = "" if self.kind == "replay" else f" after turn {self.turn}"
        return f"{self.kind}s run {self.run}{after}"


class Lineage(Value):
    """`Base.lineage`."""

    parent: Ancestor
    # The parent's, which a fork does not share. A client moves it, so a fleet can name no other kind.
    branch: Annotated[str, Field(pattern=f"^taskcell/{ID}$")] | None = None
    # That branch's tip, on which the commit is made. None if the branch is yet to be made.
    onto: Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")] | None = None
    asked: tuple[str, ...] = ()  # the inherited prompts, shortened

    def story(self, prompt: str) -> str:
        """All that the whole change answers."""
        return "\n\nThen: ".join((*self.asked, prompt))


class Turn(Value):
    """One prompt, and all that the agent did about it. Numbers run on through resumes and forks."""

    number: int
    run: str
    asked: str | None  # shortened; None where failed checks sent the agent back
    commit: str | None = None  # the whole change as the turn left it; None while there is none
    tree: str | None = None
    session: str | None = None  # dsh's
    events: int = 0  # that the session had by then
