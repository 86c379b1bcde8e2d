"""Bounds the disk that a home's mirrors take, whichever projects they belong to."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from taskcell.core.home import Home
from taskcell.core.units import GIB
from taskcell_images.shelf import Shelf

SIZE_LIMIT = 20 * GIB
KEPT = 14 * 86400.0  # seconds after its last use


@dataclass(frozen=True)
class Measured:
    folder: Path
    size: int
    used: float


def mirrors_folder(home: Home) -> Path:
    return home.root / "mirrors"


def trim(home: Home, *, dry_run: bool = False) -> list[Measured]:
    """Blocks. Removes the idle mirrors, and the least recently used of those that do not fit."""
    mirrors = sorted(map(_measure, mirrors_folder(home).glob("*")), key=lambda mirror: -mirror.used)
    removed, room = [], SIZE_LIMIT
    for mirror in mirrors:
        if mirror.size <= room and mirror.used > time.time() - KEPT:
            room -= mirror.size
            continue
        if not dry_run:
            with suppress(OSError):  # what a run is just linking or making stays, until the next time
                Shelf(mirror.folder, keep=0).prune()
                mirror.folder.rmdir()
        if dry_run or not mirror.folder.exists():
            removed.append(mirror)
    return removed


def _measure(folder: Path) -> Measured:
    """A pack that several entries share counts once."""
    sizes, used = {}, time.time()
    with suppress(OSError):  # it changes as it is read only if it is in use
        used = max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
        for file in folder.glob("*/*"):
            status = file.stat()
            sizes[status.st_ino] = status.st_size
    return Measured(folder, sum(sizes.values()), used)
