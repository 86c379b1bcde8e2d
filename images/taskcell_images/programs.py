"""The host's programs that a build needs, and how they are run."""

import asyncio
import importlib.util
import os
import shutil
import signal
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from taskcell_images.errors import ImageError, ProgramFailed

SCRIPTS = Path(__file__).with_name("scripts")
DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_GRACE = 20  # seconds for a cancelled program to unmount and remove what it made
_MAX_PRINTED, _MAX_SAID = 8 * 2**20, 2**16  # bytes that are read of its stdout and its stderr


@dataclass(frozen=True)
class Tool:
    program: str
    package: str  # on Debian and Ubuntu


_ALWAYS = (
    Tool("mmdebstrap", "mmdebstrap"),
    Tool("mkfs.erofs", "erofs-utils"),
    Tool("mkfs.ext4", "e2fsprogs"),
    Tool("zstd", "zstd"),
)
_WITHOUT_ROOT = (Tool("newuidmap", "uidmap"), Tool("fakeroot", "fakeroot"))


def search_path() -> str:
    """Debian leaves the sbin folders off an ordinary user's PATH."""
    return f"{os.environ.get('PATH', os.defpath)}:/usr/bin:/bin:/usr/sbin:/sbin"


def find(program: str) -> str | None:
    return shutil.which(program, path=search_path())


def pip() -> list[str] | None:
    """Any pip will do, since it only downloads. The environment that we run in may have none."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if program := find("pip3") or find("pip"):
        return [program]
    return None


def missing_tools() -> list[Tool]:
    wanted = _ALWAYS if os.geteuid() == 0 else _ALWAYS + _WITHOUT_ROOT
    missing = [tool for tool in wanted if not find(tool.program)]
    if not pip():
        missing.append(Tool("pip3", "python3-pip"))
    if not DEBIAN_KEYRING.exists():
        missing.append(Tool(DEBIAN_KEYRING.name, "debian-archive-keyring"))
    return missing


def require(tools: Iterable[Tool], purpose: str) -> None:
    if missing := [tool for tool in tools if not find(tool.program)]:
        programs = ", ".join(tool.program for tool in missing)
        packages = " ".join(tool.package for tool in missing)
        raise ImageError(f"{purpose} needs {programs}. Run: sudo apt-get install {packages}")


async def run(
    *argv: str | Path,
    env: Mapping[str, str] | None = None,
    inherit: bool = True,
    cwd: str | Path = "/",
    stdin: IO[bytes] | None = None,
    output: IO[bytes] | None = None,
    advice: str = "",
) -> str:
    """Run a program to its end, and return what it printed unless that goes to `output`."""
    inherited = os.environ if inherit else {}
    with TemporaryFile() as printed, TemporaryFile() as errors:
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=stdin or asyncio.subprocess.DEVNULL,
            stdout=output or printed,
            stderr=errors,
            cwd=cwd,
            env={**inherited, "PATH": search_path(), "LC_ALL": "C.UTF-8", **(env or {})},
            umask=0o022,
            start_new_session=True,
        )
        try:
            status = await process.wait()
        except asyncio.CancelledError:
            await _stop(process)
            raise
        if status != 0:
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - _MAX_SAID))
            tail = "\n".join(errors.read().decode(errors="replace").splitlines()[-15:])
            message = f"{Path(argv[0]).name} failed with status {status}:\n{tail}\n{advice}"
            raise ProgramFailed(message.strip(), tail)
        printed.seek(0)
        return printed.read(_MAX_PRINTED).decode(errors="surrogateescape")


async def _stop(process: asyncio.subprocess.Process) -> None:
    for signum in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signum)
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), _GRACE)
            return
