"""Copies files and folders in and out as tar archives, and places them as `cp -r` would."""

import os
import posixpath
import tarfile
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import IO

from taskcell.core.errors import BadInput, TaskcellError
from taskcell.core.text import HeadAndTail, one_line
from taskcell.core.units import GIB, KIB, format_size
from taskcell_api.sandboxes.pipe import CHUNK
from taskcell_api.sandboxes.process import Sink
from taskcell_api.sandboxes.unpacking import unpack
from taskcell_api.transport.carriers import Carrier

MAX_COPY = 10 * GIB  # out of a guest

# Runs a program with its input, stdout and stderr, and gives its exit code.
Run = Callable[[Sequence[str], Iterable[bytes], Sink, Sink], Awaitable[int]]


async def copy_in(run: Run, carrier: Carrier, source: Path, destination: str) -> None:
    if not source.exists():
        raise BadInput(f"there is no {source} on this machine; check the path")
    destination = destination or "."
    if (await _run(run, ("test", "-d", destination)))[0] == 0:
        folder, name = destination, "." if source.name == ".." else source.name or "."
    elif destination.endswith("/") and not source.is_dir():
        raise BadInput(f"the sandbox has no folder {destination}; make it first, or name the file")
    else:
        folder, name = _split(destination)
    with tempfile.TemporaryFile() as archive:
        with tarfile.open(fileobj=archive, mode="w") as tar:
            await carrier.offload(partial(tar.add, source.resolve(), name))
        archive.seek(0)
        argv = ("tar", "-xf", "-", "--no-same-owner", "--no-overwrite-dir", "--no-unquote", "-C", folder)
        code, said = await _run(run, argv, archive)
    if code:
        raise TaskcellError(f"could not copy to {destination} in the sandbox: {said}")


async def copy_out(run: Run, carrier: Carrier, source: str, destination: Path) -> list[str]:
    folder, name = _split(source or ".")
    if name == "..":
        folder, name = source, "."
    target = destination.resolve() / name if destination.is_dir() else Path(os.path.abspath(destination))
    if not target.parent.is_dir():
        raise BadInput(f"there is no folder {target.parent} on this machine; make it first")
    with tempfile.TemporaryFile() as archive:

        def keep(chunk: bytes) -> None:
            if archive.tell() + len(chunk) > MAX_COPY:
                raise TaskcellError(f"{source} is larger than {format_size(MAX_COPY)}; copy it in parts")
            archive.write(chunk)

        argv = ("tar", "-cf", "-", "--hard-dereference", "--no-unquote", "-C", folder, "--", name)
        code, said = await _run(run, argv, stdout=keep)
        if code:
            raise TaskcellError(f"could not copy {source} from the sandbox: {said}")
        archive.seek(0)
        return await carrier.offload(partial(unpack, archive, name, target))


def _split(path: str) -> tuple[str, str]:
    folder, name = posixpath.split(path.rstrip("/") or "/")
    return folder or ".", name or "."


async def _run(
    run: Run, argv: Sequence[str], stdin: IO[bytes] | None = None, stdout: Sink | None = None
) -> tuple[int, str]:
    said = HeadAndTail(KIB)
    chunks = iter(partial(stdin.read, CHUNK), b"") if stdin else ()
    code = await run(argv, chunks, stdout or said.add, said.add)
    return code, one_line(bytes(said).decode(errors="replace"), 400)
