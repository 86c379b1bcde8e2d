"""A task's services, in each VM that runs them."""

from taskcell.core.events.base import Event, Source
from taskcell.core.units import format_duration


class ServiceReady(Event):
    type = "service.ready"
    source = Source.GUEST
    headline = True
    vm: str
    name: str
    seconds: float

    def describe(self) -> str:
        return f"service {self.name} ready in {format_duration(self.seconds)}"


class ServiceFailed(Event):
    """It never got ready, or it ended later with an error."""

    type = "service.failed"
    source = Source.GUEST
    headline = True
    blob_fields = ("output",)
    vm: str
    name: str
    why: str
    output: str

    def describe(self) -> str:
        return f"service {self.name} {self.why}"
