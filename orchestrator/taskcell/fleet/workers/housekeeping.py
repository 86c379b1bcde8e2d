"""Keeps a fleet's worker from filling its disk, and hands in what its last process left."""

import asyncio
import logging
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from taskcell.delivery.trimming import trim
from taskcell.fleet.database import persist
from taskcell.fleet.workers.hosted_run import HostedRun
from taskcell.fleet.workers.station import Station
from taskcell.proof.anchor import awaits_anchor

_KEPT = 300.0  # seconds for which a published bundle stays, for those who still follow its log

logger = logging.getLogger(__name__)


async def tidy(station: Station, is_live: Callable[[str], bool]) -> None:
    """Remove the bundles that the bucket has, and the anchor too if there is one. Hand in the others.

    No `gc` runs on a worker, so its mirrors are trimmed here too.
    """
    home, unpublished = station.site.home, []
    for folder in await asyncio.to_thread(_bundles, station):
        if is_live(run := folder.name):
            continue
        if not await persist(partial(station.sessions.is_published, run)):
            unpublished.append(run)
        elif folder.stat().st_mtime < time.time() - _KEPT and not awaits_anchor(home, run):
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
    await asyncio.to_thread(trim, home)
    for run in unpublished:
        try:
            await HostedRun(station, run).hand_in_late()
        except Exception:
            logger.exception("could not hand in what is left here of run %s", run)


def _bundles(station: Station) -> list[Path]:
    return sorted(path for path in station.site.home.bundles.glob("*") if path.is_dir())
