"""What the records show of a project's images. Clients import this, so it needs no database."""

from datetime import datetime

from taskcell.core.value import Value


class ImageArchive(Value):
    reference: str  # `upload:` and the file's SHA-256, which a task may give as its image
    digest: str  # of its manifest, which a verdict names
    size: int  # bytes


class ImageView(ImageArchive):
    """An archive that a recipe made, under its name."""

    name: str
    owner: str  # the member who may replace or remove it, as an admin may
    task: str  # whose bundle shows how it was made
    built: datetime


class ImagePage(Value):
    images: tuple[ImageView, ...]
    next: str | None = None
