"""The content of files on their way to a guest: bytes, or a file of the host's that may be gigabytes."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from taskcell.core.units import KIB

_CHUNK = 256 * KIB


def size_of(content: bytes | Path) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


async def joined(contents: Iterable[bytes | Path]) -> AsyncIterator[bytes]:
    """One after another. Small ones share a chunk, since an emulated guest pays for each frame."""
    small = b""
    for content in contents:
        if isinstance(content, bytes):
            small += content
        elif size_of(content) + len(small) < _CHUNK:
            small += content.read_bytes()
        else:
            yield small
            small = b""
            with content.open("rb") as file:
                while chunk := await asyncio.to_thread(file.read, _CHUNK):
                    yield chunk
    yield small
