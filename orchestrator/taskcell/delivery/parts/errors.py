"""Why a part is not to be had."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from taskcell.core.errors import TaskcellError


class Unavailable(TaskcellError):
    """The message is a clause, with the remedy if there is one. No run fails of it."""


@asynccontextmanager
async def before(deadline: float) -> AsyncIterator[None]:
    """By the event loop's clock. Raises `Unavailable` once it has passed."""
    try:
        async with asyncio.timeout_at(deadline):
            await asyncio.sleep(0)  # so that nothing starts after it
            yield
    except TimeoutError:
        raise Unavailable("the time for fetching submodules and LFS content ran out") from None
