"""Notices that the scratch disk filled up, even if the writer then cleaned up after itself.

The kernel keeps no count of ENOSPC, so this samples: on a timer, and whenever output mentions the error.
"""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

_INTERVAL_SECONDS = 0.25
_FULL_BELOW = 2 * 1024 * 1024  # bytes; a failed write seldom leaves exactly none


class DiskWatch:
    def __init__(self, has_jobs: Callable[[], bool]) -> None:
        self.was_full = False
        self._has_jobs = has_jobs
        self._disk: Path | None = None
        self._timer: asyncio.TimerHandle | None = None

    def start(self, disk: Path) -> None:
        self._disk = disk
        self.wake()

    def wake(self) -> None:
        """Sample for as long as there are jobs. An idle guest has no timer."""
        if self._disk and self._timer is None and not self.was_full and self._has_jobs():
            self._timer = asyncio.get_running_loop().call_later(_INTERVAL_SECONDS, self._tick)

    def _tick(self) -> None:
        self._timer = None
        self.look()
        self.wake()

    def look(self) -> None:
        if self._disk:
            space = os.statvfs(self._disk)
            self.was_full |= space.f_bavail * space.f_frsize < _FULL_BELOW or space.f_favail == 0

    def overhear(self, output: bytes) -> None:
        """The words alone prove nothing: a test may print them."""
        if b"No space left" in output:
            self.look()
