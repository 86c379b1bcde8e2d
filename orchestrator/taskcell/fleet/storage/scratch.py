"""Room on this node for what passes to or from the bucket."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import IO

from taskcell.core.errors import VmFailure
from taskcell.core.home import Home
from taskcell.core.ids import new_id
from taskcell.fleet.storage.objects import StoreUnavailable
from taskcell.vm import folders


async def sweep_scratch(home: Home) -> None:
    """Removes what killed processes left."""
    await folders.sweep(home.staging, lambda _: asyncio.sleep(0))


@asynccontextmanager
async def scratch_folder(home: Home) -> AsyncIterator[Path]:
    await sweep_scratch(home)
    async with AsyncExitStack() as stack:
        try:
            folder = await stack.enter_async_context(folders.claim(home.staging, new_id()))
        except VmFailure as failure:
            raise _no_room(failure.__cause__) from None
        yield folder


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """A file in a scratch folder. A full disk counts as an outage, since it may pass."""
    try:
        with path.open("wb") as file:
            yield file
    except OSError as error:
        raise _no_room(error) from None


def _no_room(cause: BaseException | None) -> StoreUnavailable:
    return StoreUnavailable(f"this node cannot hold the upload or download ({cause}); check its disk")
