"""The deciding run's choice among a task's attempts."""

from taskcell.core.events.base import Event


class AttemptAdopted(Event):
    """The change that follows is that attempt's."""

    type = "attempt.adopted"
    headline = True
    slot: int
    run: str
    seal_sha256: str
    why: str

    def describe(self) -> str:
        return f"taking the change of attempt {self.slot}: {self.why}"
