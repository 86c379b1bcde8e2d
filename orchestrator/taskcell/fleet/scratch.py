"""Room on this node for what passes to or from the bucket."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from taskcell.core.errors import VmFailure
from taskcell.core.home import Home
from taskcell.core.ids import new_id
from taskcell.fleet.upload_store import no_room
from taskcell.vm import folders


async def sweep_scratch(home: Home) -> None:
    """Removes what killed processes left."""
    await folders.sweep(home.root / "staging", lambda _: asyncio.sleep(0))


@asynccontextmanager
async def scratch_folder(home: Home) -> AsyncIterator[Path]:
    await sweep_scratch(home)
    async with AsyncExitStack() as stack:
        try:
            folder = await stack.enter_async_context(folders.claim(home.root / "staging", new_id()))
        except VmFailure as failure:
            raise no_room(failure.__cause__) from None
        yield folder
