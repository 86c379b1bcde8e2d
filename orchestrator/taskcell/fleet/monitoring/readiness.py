"""Whether a node can reach what it needs."""

import asyncio
import logging
from collections.abc import Callable

from sqlalchemy import Engine, text
from sqlalchemy.exc import SQLAlchemyError

from taskcell.fleet.storage.objects import Objects, StoreUnavailable

_PATIENCE = 5.0  # seconds

logger = logging.getLogger(__name__)


async def readiness(engine: Engine, objects: Objects) -> dict[str, str | None]:
    """By check: None, or the trouble in words that anyone may read. The details go to the log."""

    def ask_database() -> None:
        with engine.connect() as connection:
            connection.execute(text("SELECT 1"))

    database, store = await asyncio.gather(_tried(ask_database), _tried(lambda: objects.has("ready")))
    return {"database": database, "store": store}


async def _tried(check: Callable[[], object]) -> str | None:
    try:
        await asyncio.wait_for(asyncio.to_thread(check), _PATIENCE)
    except TimeoutError:
        return "too slow"
    except (SQLAlchemyError, StoreUnavailable) as error:
        logger.warning("not ready: %s", error)
        return "unreachable"
    return None
