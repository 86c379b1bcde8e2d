"""A folder of immutable entries that many processes fill, use and prune at once.

An entry is made under another name and renamed into place, so it is either whole or absent. Its users hold
a shared lock on it, and nothing that is held is pruned. The kernel frees a dead process's locks.
"""

import asyncio
import fcntl
import os
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_MAX_IDLE = 30 * 86400  # seconds


@dataclass(frozen=True)
class Hold:
    """Keeps an entry from being pruned, until it is released or this process ends."""

    path: Path
    _descriptor: int

    def release(self) -> None:
        os.close(self._descriptor)


@dataclass(frozen=True)
class Shelf:
    folder: Path
    keep: int  # how many of the most recently used entries survive pruning

    def hold(self, key: str) -> Hold | None:
        path = self.folder / key
        held = _lock(path, fcntl.LOCK_SH)
        if held:
            with suppress(OSError):  # a cache that we may only read is still of use
                os.utime(path)
        return held

    async def obtain(
        self, key: str, make: Callable[[Path], Awaitable[None]], waiting: Callable[[], None]
    ) -> Hold:
        """Hold an entry, first having `make` fill an empty folder unless another process gets there first."""
        while not (held := self.hold(key)):
            async with self._draft(key, waiting) as draft:
                if not (self.folder / key).exists():
                    await make(draft)
                    await asyncio.to_thread(_flush, draft)
                    os.utime(draft)
                    draft.rename(self.folder / key)
                    await asyncio.to_thread(self.prune)
        return held

    def drop(self, held: Hold) -> None:
        """Take a bad entry off the shelf. Its files go at a later pruning, once nobody holds it."""
        with suppress(FileNotFoundError):
            if os.path.samestat(held.path.stat(), os.fstat(held._descriptor)):
                held.path.rename(self.folder / f".dropped-{secrets.token_hex(8)}")

    @asynccontextmanager
    async def _draft(self, key: str, waiting: Callable[[], None]) -> AsyncIterator[Path]:
        """An empty folder that is ours alone. Locking its parent is what keeps out a second maker."""
        claim = self.folder / f".making-{key}"
        told = False
        while True:
            claim.mkdir(parents=True, exist_ok=True)
            if held := _lock(claim, fcntl.LOCK_EX):
                break
            if not told:
                waiting()
                told = True
            await asyncio.sleep(0.2)
        try:
            draft = claim / secrets.token_hex(4)  # a killed maker's children may still write to its draft
            draft.mkdir()
            draft.chmod(0o755)
            yield draft
        finally:
            shutil.rmtree(claim, ignore_errors=True)
            held.release()

    def prune(self) -> None:
        used = {}
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):
                used[path] = path.stat().st_mtime
        entries = sorted((path for path in used if path.name[0] != "."), key=used.__getitem__, reverse=True)
        kept = {path for path in entries[: self.keep] if used[path] > time.time() - _MAX_IDLE}
        for path in used.keys() - kept:
            if held := _lock(path, fcntl.LOCK_EX):
                try:
                    shutil.rmtree(path.rename(self.folder / f".pruned-{secrets.token_hex(8)}"), True)
                finally:
                    held.release()


def _lock(path: Path, kind: int) -> Hold | None:
    """None if the folder is missing, locked against us, or was renamed before we had the lock."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return None
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        if os.path.samestat(path.stat(), os.fstat(descriptor)):
            return Hold(path, descriptor)
    os.close(descriptor)
    return None


def _flush(folder: Path) -> None:
    """Make the entry's own files durable, and readable by a VMM that has a uid of its own."""
    for path in folder.iterdir():
        if path.is_file():
            path.chmod(0o755 if os.access(path, os.X_OK) else 0o644)
            with path.open("rb") as file:
                os.fsync(file.fileno())
