"""Scratch disks: sparse, capped, and made only where the host could hold them full."""

import asyncio
import errno
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from taskcell.core.errors import VmFailure
from taskcell.core.text import one_line
from taskcell.core.units import MIB, format_size
from taskcell_images.programs import find

_RESERVE = 512 * MIB  # what a full disk must leave for logs and bundles
_BLOCK = 4096
_SIZES_KEPT = 8

# By a disk's size: the few blocks that mkfs wrote, with their offsets, read before any guest had that disk.
_formatted: dict[int, list[tuple[int, bytes]]] = {}


def require_space(folder: Path, size: int, *, purpose: str, advice: str) -> None:
    free = shutil.disk_usage(folder).free
    if free < size + _RESERVE:
        raise VmFailure(
            f"{purpose} may grow to {format_size(size)}, but the host has only {format_size(free)} free "
            f"at {folder} and keeps {format_size(_RESERVE)} in reserve. {advice}"
        )


async def make_scratch(path: Path, size: int, seed: Path | None = None) -> None:
    """A copy of the seed, or else an empty ext4. It has no journal: only a frozen disk is ever reused."""
    advice = "Free some space, or lower limits.disk in the policy."
    require_space(path.parent, size, purpose="The VM's disk", advice=advice)
    if seed:
        await copy_disk(seed, path)
        return
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb", buffering=0) as file:
            file.truncate(size)
            for offset, block in (known := _formatted.get(size, ())):
                os.pwrite(file.fileno(), block, offset)
        if not known:
            await _format(path)
            if len(_formatted) < _SIZES_KEPT:
                _formatted[size] = await asyncio.to_thread(_blocks_in_use, path)
    except OSError as error:
        raise VmFailure(f"The VM's disk could not be made: {error}. {advice}") from error


async def _format(path: Path) -> None:
    mkfs = find("mkfs.ext4")
    if mkfs is None:
        raise VmFailure("mkfs.ext4 is missing. Run: sudo apt-get install e2fsprogs")
    features = ("-O", "^has_journal,^resize_inode,sparse_super2", "-E", "lazy_itable_init=1,num_backup_sb=0")
    await _run("formatted", mkfs, "-q", "-F", f"-b{_BLOCK}", "-m0", *features, path)


def _blocks_in_use(path: Path) -> list[tuple[int, bytes]]:
    with path.open("rb") as file:
        spans = data_spans(file.fileno())
        offsets = (offset for start, end in spans for offset in range(start, end, _BLOCK))
        blocks = ((offset, os.pread(file.fileno(), _BLOCK, offset)) for offset in offsets)
        return [(offset, block) for offset, block in blocks if block.strip(b"\0")]


def data_spans(descriptor: int) -> Iterator[tuple[int, int]]:
    """The start and end of each part of a file that is not a hole."""
    end = 0
    while True:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        end = os.lseek(descriptor, start, os.SEEK_HOLE)
        yield start, end


async def copy_disk(source: Path, target: Path) -> None:
    """As bytes, with its holes. A guest wrote the file system, so the host never reads it as one."""
    await _run("copied", "cp", "--reflink=auto", "--no-preserve=mode", "--", source, target)
    target.chmod(0o600)


async def _run(done: str, *argv: str | Path) -> None:
    ran = await asyncio.to_thread(subprocess.run, argv, stdin=subprocess.DEVNULL, capture_output=True)
    if ran.returncode != 0:
        raise VmFailure(f"The VM's disk could not be {done}: {one_line(ran.stderr.decode(errors='replace'))}")
