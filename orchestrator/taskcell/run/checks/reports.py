"""Collects the JUnit reports that one run of a check writes. A file that was there before is ignored."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from importlib import resources

from taskcell.core.errors import VmFailure
from taskcell.core.units import MIB, format_size
from taskcell.policy.globs import PathPatterns
from taskcell.run.checks.junit import BadReport, Case, Cases, merged, read_report
from taskcell.vm.guest import Command, Guest, GuestRefusal, Process
from taskcell.vm.guest_process import Output
from taskcell_guest.wire.messages import User

BYTE_LIMIT = 32 * MIB  # of all of a run's reports together
FILE_LIMIT = 5000

_TICK = 0.02  # seconds, in which file times advance at least once
_SCRIPT = (resources.files("taskcell.run") / "scripts" / "reports.sh").read_text()
_FOLDER = "/home/agent/.taskcell/reports"
# pytest expands variables in this path, and leaves unset ones as they are. So the pipe has this very name,
# and a pytest that a test starts, which has the variable, writes somewhere else.
_PIPE = f"{_FOLDER}/pytest${{PYTEST_CURRENT_TEST}}"
_SAMPLES = ("resources/", "fixtures/", "testdata/", "classes/", "test-classes/", "site-packages/")
_ANYWHERE = ("*.xml", *(f"!{folder}" for folder in _SAMPLES))


def asking_pytest(environment: Mapping[str, str]) -> dict[str, str]:
    """Makes each pytest report to us, unless its own command line says otherwise."""
    options = f"{environment.get('PYTEST_ADDOPTS', '')} --junitxml={_PIPE}"
    return {"PYTEST_ADDOPTS": options.strip()}


class Watch:
    def __init__(self, guest: Guest, user: User, process: Process, patterns: Sequence[str]) -> None:
        self._guest = guest
        self._user = user
        self._process = process
        self._output: AsyncIterator[Output] = process.output()
        self._wanted = PathPatterns.allowing(patterns or _ANYWHERE)
        self._room = BYTE_LIMIT

    async def begin(self) -> None:
        if await anext(self._output, None) != ("stdout", b"\0"):
            raise VmFailure("The guest could not watch for test reports. See whether its disk is full.")
        await asyncio.sleep(_TICK)  # so that a report is newer than the mark that the script has just made

    async def collect(self) -> Cases | None:
        """None if there is no report. Raises `BadReport`."""
        await self._process.close_stdin()
        listing = bytearray()
        async for name, chunk in self._output:
            listing += chunk if name == "stdout" and len(listing) < 4 * MIB else b""
        names = [name for name in os.fsdecode(bytes(listing)).split("\0") if self._wanted.matches(name)]
        if len(names) > FILE_LIMIT:
            raise BadReport(f"it is in more than {FILE_LIMIT} files")
        files = [await self._read(f"/workspace/{name}") for name in names]
        piped = await self._read(f"{_FOLDER}/piped")
        return await asyncio.to_thread(_cases, files, piped) if files or piped.strip() else None

    async def _read(self, path: str) -> bytes:
        try:
            content = b"".join([chunk async for chunk in self._guest.get(path, self._room, self._user)])
        except (GuestRefusal, ValueError):  # the second for a name that the channel cannot carry
            raise BadReport(f"it cannot be read, or is larger than {format_size(BYTE_LIMIT)}") from None
        self._room -= len(content)
        return content


@asynccontextmanager
async def watching(guest: Guest, user: User, patterns: Sequence[str]) -> AsyncIterator[Watch]:
    """`patterns` are the task's `junit`. Without any, a report is known by its content."""
    argv = ("sh", "-c", _SCRIPT, "reports.sh", _FOLDER, _PIPE, *(["named"] if patterns else []))
    async with await guest.exec(Command(argv, root="system", user=user)) as process:
        yield Watch(guest, user, process, patterns)


def _cases(files: Sequence[bytes], piped: bytes) -> Cases:
    """Through the pipe comes one document for each time that pytest ran, and a later run supersedes."""
    latest: dict[str, Case] = {}
    documents = piped.split(b"<?xml", FILE_LIMIT)
    if documents[0].strip():
        raise BadReport("it is not plain, well-formed XML")
    for document in documents[1:]:
        latest |= read_report(b"<?xml" + document)
    return merged([*latest.values(), *(case for file in files for case in read_report(file).values())])
