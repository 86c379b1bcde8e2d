"""Hands files to a script in a guest, as a tar on its stdin."""

import asyncio
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from taskcell.core.errors import VmFailure
from taskcell.core.text import HeadAndTail, one_line
from taskcell.core.units import KIB
from taskcell.vm.contents import joined, size_of
from taskcell.vm.guest import Command, Guest


async def send_files(guest: Guest, command: Command, files: Mapping[str, bytes | Path], what: str) -> None:
    """Raises `VmFailure` if the script fails to check out `what`."""
    complaints = HeadAndTail(2 * KIB)
    async with await guest.exec(command) as process:

        async def send() -> None:
            try:
                async for chunk in joined(_tar(files)):
                    await process.write(chunk)
            finally:
                await process.close_stdin()

        async def listen() -> None:
            async for _, chunk in process.output():
                complaints.add(chunk)

        outcomes = await asyncio.gather(send(), listen(), return_exceptions=True)
        if (await process.wait()).code:
            raise VmFailure(f"The guest could not check out {what}: {words(bytes(complaints))}")
    for outcome in outcomes:
        if outcome is not None:
            raise outcome


def words(complaints: bytes) -> str:
    return one_line(complaints.decode(errors="replace"), 600)


def _tar(files: Mapping[str, bytes | Path]) -> Iterator[bytes | Path]:
    """In pieces, since `tarfile` can only write a whole member at once and a pack may be gigabytes."""
    for name, content in files.items():
        member = tarfile.TarInfo(name)
        member.size = size_of(content)
        yield from (member.tobuf(), content, bytes(-member.size % tarfile.BLOCKSIZE))
    yield bytes(2 * tarfile.BLOCKSIZE)
