"""The only routes that need no token. They say which check fails, and leave the why to the log."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Request, Response

from taskcell.core.text import one_line
from taskcell.fleet.monitoring.views import Health, Readiness
from taskcell_api.server.backing import Backed
from taskcell_api.server.routes.fresh import Fresh

PATIENCE = 4.0  # seconds; under a probe's usual timeout
_SHARED = 1.0  # seconds for which one look answers every caller

logger = logging.getLogger(__name__)

router = APIRouter()


@router.get("/health")
async def get_health(response: Response) -> Health:
    """The process is alive. Nothing else is looked at."""
    response.headers["Cache-Control"] = "no-store"
    return Health(alive=True)


@router.get("/health/ready", responses={503: {"model": Readiness, "description": "Not ready"}})
async def get_readiness(request: Request, response: Response, backing: Backed) -> Readiness:
    """Whether this node can serve requests. The answer may be a second old."""
    if not hasattr(request.app.state, "readiness"):
        request.app.state.readiness = Fresh(_Checks(backing.ready).look, _SHARED)
    readiness: Readiness = await request.app.state.readiness.get()
    response.headers["Cache-Control"] = "no-store"
    response.status_code = 200 if readiness.ready else 503
    return readiness


class _Checks:
    def __init__(self, ready: Callable[[], Awaitable[dict[str, str | None]]]) -> None:
        self._ready = ready
        self._running: asyncio.Future[dict[str, str | None]] | None = None
        self._failing: set[str] = set()

    async def look(self) -> Readiness:
        # Checks that hang are waited for again, not begun again: each may be holding a thread.
        if self._running is None or self._running.done():
            self._running = asyncio.ensure_future(self._ready())
        await asyncio.wait([self._running], timeout=PATIENCE)
        troubles: dict[str, str | None]
        if not self._running.done():
            troubles = {"checks": f"they gave no answer within {PATIENCE:g} s"}
        elif error := self._running.exception():
            troubles = {"checks": repr(error)}
        else:
            troubles = self._running.result()
        failing = {name for name, trouble in troubles.items() if trouble is not None}
        for name in failing - self._failing:
            logger.warning("not ready: %s: %s", name, one_line(str(troubles[name]), 600))
        if self._failing and not failing:
            logger.info("ready again")
        self._failing = failing
        return Readiness(ready=not failing, checks={name: name not in failing for name in troubles})
