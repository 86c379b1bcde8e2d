"""A project's stored images, as one of its runs sees them."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from taskcell.core.errors import RunFailure, TaskcellError
from taskcell.core.images import PinnedImage
from taskcell.core.reasons import ReasonCode
from taskcell.core.text import one_line
from taskcell.fleet.database import OUTAGES, patiently
from taskcell.fleet.images.store import StoredImages
from taskcell.fleet.images.views import ImageArchive


@dataclass(frozen=True)
class RunImages:
    images: StoredImages
    project: str
    run: str
    host: str

    @asynccontextmanager
    async def staged(self, upload: str) -> AsyncIterator[Path]:
        async with AsyncExitStack() as stack:
            with _failing("fetched"):
                path = await stack.enter_async_context(self.images.staged(self.project, upload))
            yield path

    async def keep(self, image: PinnedImage, archive: Path) -> None:
        kept = ImageArchive(reference=image.content, digest=image.digest, size=archive.stat().st_size)
        with _failing("stored"):
            await patiently(partial(asyncio.to_thread, self.images.keep, self.project, kept, archive))

    async def name(self, image: PinnedImage) -> None:
        point = partial(self.images.names.point, self.project, image.reference, image.content)
        with _failing("named"):
            await patiently(partial(asyncio.to_thread, point, self.run, self.host))


@contextmanager
def _failing(done: str) -> Iterator[None]:
    try:
        yield
    except (TaskcellError, *OUTAGES) as error:
        message = f"The image could not be {done}: {one_line(str(error), 600)}."
        raise RunFailure(ReasonCode.SETUP_FAILED, message) from None
