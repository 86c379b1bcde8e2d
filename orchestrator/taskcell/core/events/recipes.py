"""The image that a recipe made."""

from taskcell.core.events.base import Event
from taskcell.core.units import format_size


class ImageBuilt(Event):
    """Durable before the name stands for it."""

    type = "image.built"
    headline = True
    name: str
    digest: str  # of its manifest
    size: int  # bytes of its archive

    def describe(self) -> str:
        return f"image {self.name} is {self.digest}, {format_size(self.size)}"
