"""Reads the workbench's trees and blobs in bounded memory: git writes to a file, which is read in pieces."""

import asyncio
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar

from taskcell.core.units import MIB
from taskcell.delivery.git import Git, GitError
from taskcell.delivery.workbench import GITLINK, ChangedPath

SYMLINK = "120000"
PIECE = MIB

T = TypeVar("T")


@dataclass(frozen=True)
class TreeEntry:
    mode: str
    object: str
    path: str


def old_blob(path: ChangedPath) -> str | None:
    return None if path.added or path.old_mode == GITLINK else path.old_object


def new_blob(path: ChangedPath) -> str | None:
    return None if path.deleted or path.new_mode == GITLINK else path.new_object


async def list_tree(git: Git, commit: str, keep: Callable[[TreeEntry], bool]) -> list[TreeEntry]:
    def read(file: BinaryIO) -> list[TreeEntry]:
        rows = (record.partition("\t") for record in records(file))
        entries = (TreeEntry(head[:6], head.rpartition(" ")[2], path) for head, _, path in rows)
        return list(filter(keep, entries))

    return await spool(git, ("ls-tree", "-r", "-z", commit), b"", read)


async def map_blobs(
    git: Git, names: Iterable[str | None], read: Callable[[Iterator[bytes]], T]
) -> dict[str, T]:
    """What `read` makes of each blob's pieces. It may stop before their end."""
    wanted = list(dict.fromkeys(filter(None, names)))

    def read_all(file: BinaryIO) -> dict[str, T]:
        results = {}
        for name in wanted:
            size = file.readline().strip()
            if not size.isdigit():
                raise GitError(f"the object {name} is missing")
            end = file.tell() + int(size)
            results[name] = read(_pieces(file, end))
            file.seek(end + 1)
        return results

    if not wanted:
        return {}
    return await spool(git, ("cat-file", "--batch=%(objectsize)"), "\n".join(wanted).encode(), read_all)


async def read_starts(git: Git, names: Iterable[str | None], size: int) -> dict[str, bytes]:
    """The first `size` bytes of each blob, and no more than a piece."""
    return await map_blobs(git, names, lambda pieces: next(pieces, b"")[:size])


async def spool(git: Git, args: tuple[str, ...], stdin: bytes, read: Callable[[BinaryIO], T]) -> T:
    with tempfile.NamedTemporaryFile(dir=git.folder, prefix="spool-") as spooled:
        path = Path(spooled.name)
        await git.run(*args, stdin=stdin, into=path)
        with path.open("rb") as file:  # closed on a cancel, which ends the thread at its next read
            return await asyncio.to_thread(read, file)


def records(file: BinaryIO) -> Iterator[str]:
    """Each ends in a NUL."""
    rest = b""
    while piece := file.read(PIECE):
        *whole, rest = (rest + piece).split(b"\0")
        yield from map(os.fsdecode, whole)


def _pieces(file: BinaryIO, end: int) -> Iterator[bytes]:
    while piece := file.read(min(PIECE, end - file.tell())):
        yield piece
