"""Runs git with no hooks, no ambient configuration and a limit on everything that it can use."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from taskcell.core.errors import TaskcellError
from taskcell.core.text import HeadAndTail, one_line
from taskcell.core.units import GIB, KIB, MIB, format_duration, format_size

MEMORY_LIMIT = 2 * GIB
FILE_LIMIT = 16 * GIB
OUTPUT_LIMIT = 64 * MIB
TIME_LIMIT = 900

# By default git maps whole packs, and keeps caches that grow with them.
FRUGAL = {
    "pack.threads": "2",
    "pack.windowMemory": "64m",
    "pack.deltaCacheSize": "32m",
    "core.bigFileThreshold": "64m",
    "core.deltaBaseCacheLimit": "32m",
    "core.packedGitWindowSize": "16m",
    "core.packedGitLimit": "64m",
}
_SETTINGS = {
    **FRUGAL,
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "protocol.allow": "never",
}
_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_LITERAL_PATHSPECS": "1",
}


class GitError(TaskcellError):
    """Git failed or passed a limit. The message is one line, in git's own words where it had any."""


@dataclass(frozen=True)
class Git:
    """Git in one folder. `settings` travel in the environment, so a token among them is not in `ps`."""

    folder: Path
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    environment: Mapping[str, str] = field(default_factory=dict)
    prefix: tuple[str, ...] = ()  # a program to run git through
    hidden: tuple[str, ...] = field(default=(), repr=False)  # secrets that a server might send back
    file_limit: int = FILE_LIMIT  # bytes; git is killed as any one file passes it

    async def text(self, *args: str, stdin: bytes | Path = b"") -> str:
        return os.fsdecode(await self.run(*args, stdin=stdin)).removesuffix("\n")

    async def run(self, *args: str, stdin: bytes | Path = b"", into: Path | IO[bytes] | None = None) -> bytes:
        """Returns git's output, unless it goes `into` a file."""
        with contextlib.ExitStack() as files:
            pipe = asyncio.subprocess.PIPE
            process = await asyncio.create_subprocess_exec(
                *("prlimit", f"--data={MEMORY_LIMIT}", f"--fsize={self.file_limit}", "--core=0"),
                *(*self.prefix, "git", "-C", str(self.folder), *args),
                env=self._environment(),
                stdin=files.enter_context(stdin.open("rb")) if isinstance(stdin, Path) else pipe,
                stdout=files.enter_context(into.open("wb")) if isinstance(into, Path) else into or pipe,
                stderr=pipe,
                start_new_session=True,
            )
        try:
            async with asyncio.timeout(TIME_LIMIT):
                return await _converse(process, stdin if isinstance(stdin, bytes) else b"", self.hidden)
        except TimeoutError:
            raise GitError(f"git {args[0]} took more than {format_duration(TIME_LIMIT)}") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()

    def _environment(self) -> dict[str, str]:
        settings = {**_SETTINGS, **self.settings}
        environment = {"PATH": os.environ.get("PATH", os.defpath), **_ENVIRONMENT, **self.environment}
        environment["GIT_CONFIG_COUNT"] = str(len(settings))
        for number, (key, value) in enumerate(settings.items()):
            environment[f"GIT_CONFIG_KEY_{number}"] = key
            environment[f"GIT_CONFIG_VALUE_{number}"] = value
        return environment


async def _converse(process: asyncio.subprocess.Process, stdin: bytes, hidden: tuple[str, ...]) -> bytes:
    output, complaints = bytearray(), HeadAndTail(2 * KIB)

    async def read_output() -> None:
        while process.stdout and (chunk := await process.stdout.read(MIB)):
            if len(output) > OUTPUT_LIMIT:
                continue  # draining what was written before the kill
            output.extend(chunk)
            if len(output) > OUTPUT_LIMIT:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    async def read_complaints() -> None:
        while process.stderr and (chunk := await process.stderr.read(MIB)):
            complaints.add(chunk)

    if process.stdin:
        process.stdin.write(stdin)
        process.stdin.close()
    await asyncio.gather(read_output(), read_complaints())
    status = await process.wait()
    if len(output) > OUTPUT_LIMIT:
        raise GitError(f"git's answer is longer than {format_size(OUTPUT_LIMIT)}")
    if status:
        words = bytes(complaints).decode(errors="replace").replace("fatal: ", "")
        for secret in hidden:
            words = words.replace(secret, "[redacted]")
        words = one_line(words, 600)
        raise GitError(words or f"git ended with status {status}")
    return bytes(output)
