"""Builds whichever layers the cache lacks, all at once."""

import asyncio
import hashlib
import platform
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from taskcell_images import borrowed, dsh, initramfs, kernel, root, system
from taskcell_images.debian import SUITE
from taskcell_images.errors import ImageError
from taskcell_images.programs import missing_tools, require
from taskcell_images.shelf import Hold, Shelf

_FORMAT = 1  # raise it when a change to this package's Python alters what a layer holds
_KEEP = 2  # of each layer, so that two versions of taskcell can share a cache
_HEARTBEAT = 20  # seconds between two lines of progress about a slow build
# Never released: what this process was given stays in the cache for as long as it lives.
_held: dict[Path, Hold] = {}


@dataclass(frozen=True)
class Artifact:
    path: Path
    digest: str  # the file's SHA-256, in hex


@dataclass(frozen=True)
class RootImage(Artifact):
    """One that was made from an OCI image has that image's `sha256:HEX` as its digest, and no tree."""

    env: Mapping[str, str]
    debian: str | None = SUITE  # its release; None if it is not Debian

    @property
    def tree(self) -> Path:
        """The disk's files as a folder. Read it only."""
        return self.path.with_name("tree")


@dataclass(frozen=True)
class Images:
    kernel: Artifact
    initramfs: Artifact
    system: Artifact
    root: RootImage

    @property
    def system_tree(self) -> Path:
        """The system disk's files as a folder. Read it only."""
        return self.system.path.with_name("tree")


def build(cache: Path, progress: Callable[[str], None]) -> Images:
    """`ensure`, for callers that would rather block. `progress` is called on another thread."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, ensure(cache, progress)).result()


async def ensure(cache: Path, progress: Callable[[str], None]) -> Images:
    """If it is cancelled or fails, the finished layers stay, and the next call goes on from them."""
    try:
        return await _Build(cache.absolute() / "images", progress).run()
    except* (ImageError, OSError) as failures:
        cause = failures.exceptions[0]
    if isinstance(cause, ImageError):
        raise cause
    raise ImageError(
        f"The images could not be built in {cache}: {cause}. Free some space or set TASKCELL_CACHE."
    )


class _Build:
    def __init__(self, folder: Path, progress: Callable[[str], None]) -> None:
        self._folder = folder
        self._progress = progress
        self._pending: set[str] = set()

    async def run(self) -> Images:
        async with asyncio.TaskGroup() as group:
            heartbeat = group.create_task(self._heartbeat())
            image = group.create_task(
                self._layer("root image", [root.RECIPE.options, root.PACK.read_text()], root.make)
            )
            base = group.create_task(
                self._layer("system base", system.BASE.options, lambda to: system.BASE.unpack(to / "tree"))
            )
            harness = group.create_task(self._layer("dsh", dsh.INPUTS, dsh.make))
            linux = await self._layer(
                "kernel",
                [kernel.RECIPE.options, kernel.PINNED_SHA256, kernel.REQUIRED_OPTIONS],
                lambda to: kernel.make(to, self._progress),
            )
            vmlinux = _artifact(linux / "vmlinux")
            ramdisk = await self._layer(
                "initramfs",
                [vmlinux.digest, initramfs.MODULES, initramfs.INIT.read_text()],
                lambda to: asyncio.to_thread(initramfs.write, to / "initramfs.cpio", linux),
            )
            guest, debian, runtime = system.guest_files(), await base, await harness
            disk = await self._layer(
                "system disk",
                [vmlinux.digest, debian.name, runtime.name, system.MODULES, borrowed.INPUTS, guest],
                lambda to: system.make(to, base=debian, dsh=runtime, kernel=linux, guest=guest),
            )
            toolchain = _artifact(await image / "disk.erofs")
            heartbeat.cancel()
        return Images(
            kernel=vmlinux,
            initramfs=_artifact(ramdisk / "initramfs.cpio"),
            system=_artifact(disk / "disk.erofs"),
            root=RootImage(toolchain.path, toolchain.digest, root.ENV),
        )

    async def _layer(self, name: str, inputs: object, make: Callable[[Path], Awaitable[None]]) -> Path:
        async def announce_and_make(folder: Path) -> None:
            _check_host()
            self._progress(f"building the {name}")
            started = time.monotonic()
            await make(folder)
            await asyncio.to_thread(_record_digests, folder)
            self._progress(f"built the {name} in {time.monotonic() - started:.0f}s")

        key = hashlib.sha256(repr((_FORMAT, inputs)).encode()).hexdigest()[:24]
        self._pending.add(name)
        held = await Shelf(self._folder / name.replace(" ", "-"), _KEEP).obtain(
            key, announce_and_make, lambda: self._progress(f"waiting for another build of the {name}")
        )
        self._pending.remove(name)
        if earlier := _held.get(held.path):
            earlier.release()
        _held[held.path] = held
        return held.path

    async def _heartbeat(self) -> None:
        started = time.monotonic()
        while True:
            await asyncio.sleep(_HEARTBEAT)
            self._progress(
                f"still building after {time.monotonic() - started:.0f}s: {', '.join(sorted(self._pending))}"
            )


def _check_host() -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise ImageError("The images can be built only on x86-64 Linux (Debian or Ubuntu).")
    require(missing_tools(), "Building the images")


def _record_digests(folder: Path) -> None:
    for path in [path for path in folder.iterdir() if path.is_file()]:
        with path.open("rb") as file:
            Path(f"{path}.sha256").write_text(hashlib.file_digest(file, "sha256").hexdigest())


def _artifact(path: Path) -> Artifact:
    return Artifact(path, Path(f"{path}.sha256").read_text())
