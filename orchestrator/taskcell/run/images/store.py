"""What a run may ask of its project's own images. The fleet provides it. Methods raise `RunFailure`."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from taskcell.core.images import PinnedImage


class ImageStore(Protocol):
    def staged(self, upload: str) -> AbstractAsyncContextManager[Path]:
        """The archive, as a file on this host."""

    async def keep(self, image: PinnedImage, archive: Path) -> None: ...

    async def name(self, image: PinnedImage) -> None:
        """From now on, `image.reference` stands for it."""
