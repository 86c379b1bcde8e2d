"""Runs a program that reads an image so that it can write to one folder only, and only so much."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import IO, Any

from taskcell_images.errors import ImageError
from taskcell_images.oci.limits import GIB, Limits
from taskcell_images.programs import find, run

_LOOK = 0.2  # seconds between two looks at the disk


@dataclass(frozen=True)
class Jail:
    folder: Path
    limits: Limits

    @property
    def downloads(self) -> Path:
        """What lies here counts towards the image's size as it arrives."""
        return self.folder / "downloads"

    async def run(
        self,
        *argv: str | Path,
        env: Mapping[str, str] | None = None,
        network: bool = False,
        stdin: IO[bytes] | None = None,
    ) -> str:
        """The program sees none of this process's variables, nor its home folder's logins."""
        walls: list[str | Path] = []
        if await asyncio.to_thread(has_walls):
            walls = [*_walls(), *([] if network else ["--unshare-net"]), "--bind", self.folder, self.folder]
        walls += ["prlimit", f"--data={self.limits.memory}", "--core=0"]
        own = {"HOME": str(self.folder), "TMPDIR": str(self.downloads), "XDG_RUNTIME_DIR": str(self.folder)}
        program = asyncio.create_task(
            run(*walls, *argv, env={**own, **(env or {})}, inherit=False, cwd=self.folder, stdin=stdin)
        )
        try:
            async with asyncio.timeout(self.limits.seconds):
                while not (await asyncio.wait([program], timeout=_LOOK))[0]:
                    await asyncio.to_thread(self._check_room)
            return program.result()
        except TimeoutError:
            minutes = f"{self.limits.seconds / 60:g} minutes"
            raise ImageError(
                f"reading it took more than {minutes}. Try again, or use a smaller one"
            ) from None
        finally:
            program.cancel()
            await asyncio.gather(program, return_exceptions=True)

    async def step(self, name: str, **arguments: object) -> dict[str, Any]:
        """One of those in `__main__`."""
        (self.folder / "step.json").write_text(json.dumps(arguments))
        path = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        answer: dict[str, Any] = json.loads(
            await self.run(sys.executable, "-PBm", __package__, name, env=path)
        )
        if "refusal" in answer:
            raise ImageError(answer["refusal"])
        return answer

    def _check_room(self) -> None:
        if shutil.disk_usage(self.folder).free < self.limits.reserve:
            raise ImageError("the host's disk is nearly full. Free some space, or set TASKCELL_CACHE")
        size = count = 0
        for folder, folders, files in os.walk(self.downloads):
            count += len(folders) + len(files)
            if folder.count("/") - len(self.downloads.parts) > self.limits.depth:
                raise ImageError("its archive has folders nested too deeply to be an image")
            for name in files:
                with suppress(FileNotFoundError):
                    size += os.lstat(os.path.join(folder, name)).st_size
        # An archive is unpacked before its layers are, so the image may lie here twice.
        if size > 2 * self.limits.size or count > self.limits.files:
            raise too_large(self.limits)


@asynccontextmanager
async def open_jail(parent: Path, limits: Limits) -> AsyncIterator[Jail]:
    parent.mkdir(parents=True, exist_ok=True)
    jail = Jail(Path(mkdtemp(prefix="image-", dir=parent)).resolve(), limits)
    try:
        jail.downloads.mkdir()
        yield jail
    finally:
        await asyncio.shield(remove(jail.folder))


async def remove(folder: Path) -> None:
    """Unlike `rmtree`, these get into a folder of any mode and depth. Neither follows a link."""
    with suppress(ImageError):
        if os.geteuid():
            await run("chmod", "-R", "u+rwX", folder)
    await run("rm", "-rf", folder)


def too_large(limits: Limits) -> ImageError:
    return ImageError(
        f"its layers hold more than {limits.size / GIB:g} GiB or {limits.files:,} files. Use a smaller image"
    )


@cache
def has_walls() -> bool:
    """False where namespaces are denied, as in most containers."""
    trial = [*_walls(), "--unshare-net", "/bin/true"]
    return bool(find("bwrap")) and not subprocess.run(trial, capture_output=True).returncode


def _walls() -> list[str]:
    # With it, umoci can note the owner of a file that nobody may write. It does not open a read-only mount.
    powers = ("--cap-drop", "ALL", "--cap-add", "CAP_DAC_OVERRIDE")
    return [
        *(find("bwrap") or "bwrap", "--unshare-pid", "--unshare-ipc", "--die-with-parent"),
        *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", *powers),
    ]
