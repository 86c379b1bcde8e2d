"""Starts a VM that is ready for work: from a snapshot where it can, else by a cold boot."""

import asyncio
from collections import ChainMap
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, MutableMapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import taskcell_images
from taskcell.core.errors import TaskcellError, VmFailure
from taskcell.core.home import Home
from taskcell.core.ids import new_id
from taskcell.core.text import one_line
from taskcell.core.units import MIB
from taskcell.vm import disks, folders, postmortem
from taskcell.vm.channel import Service
from taskcell.vm.driver import Driver, Vm, VmSize, VmSpec
from taskcell.vm.guest import Guest, connect
from taskcell.vm.snapshots import Snapshots, snapshot_key
from taskcell_images import ImageError, Images, RootImage
from taskcell_images.shelf import Hold

Progress = Callable[[str], None]
_LastStep = Callable[[Guest], Awaitable[None]]

_HOSTNAME_LENGTH = 63
_RESTORE_SECONDS = 5  # for a restored guest to answer; past that, a cold boot is the quicker way
_SETTLE = 0.05  # seconds for a guest to see that its channel has closed, and go idle


class Warmup(Protocol):
    """Work that is worth freezing into a snapshot. It runs before the guest has a root image or a disk."""

    @property
    def key(self) -> str:
        """Differs whenever the warm state would."""

    async def warm(self, guest: Guest, services: MutableMapping[str, Service]) -> None: ...


@dataclass(frozen=True)
class LaunchRequest:
    id: str  # its host name, and the name of its folder unless it comes from the pool
    size: VmSize
    disk: int  # bytes
    root: RootImage
    warmup: Warmup | None = None
    services: Mapping[str, Service] = field(default_factory=dict)
    progress: Progress = lambda line: None
    seed: Path | None = None  # a disk from `Launched.save_disk`, of the same size and root, to start from

    @property
    def hostname(self) -> str:
        return self.id[:_HOSTNAME_LENGTH]


@dataclass(frozen=True)
class Launched:
    guest: Guest
    restored: bool
    vm: Vm
    scratch: Path
    sources: tuple[Path, ...] = ()  # what it was started from, in the cache
    pooled: bool = False
    _switching: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def pause(self) -> None:
        """Stop the VM's CPUs. Calls to the guest, old and new, wait for `resume`, and none times out.

        If it fails or is cancelled, the VM may be in either state, and `resume` settles that.
        """
        async with self._switching:
            await self.guest.suspend()
            await self.vm.pause()

    async def resume(self) -> None:
        """Returns once the guest runs, and has the right time."""
        async with self._switching:
            await self.vm.resume()
            await self.guest.wake()

    async def save_disk(self, target: Path) -> None:
        """Keep what the guest has written, as a seed for other VMs. The guest is of no use afterwards."""
        await self.guest.freeze()
        await disks.copy_disk(self.scratch, target)

    async def lost(self) -> VmFailure:
        """Returns when the VMM or the channel has died, saying why."""
        return await postmortem.explain(self.vm, await self.guest.lost())


class Launcher:
    def __init__(self, home: Home, driver: Driver, images: Images | None = None) -> None:
        self.driver = driver
        self._home = home
        self._images = images
        self._snapshots = Snapshots(home.cache)

    async def images(self, progress: Progress) -> Images:
        """Builds them if the cache lacks them, or has been emptied since we last looked."""
        if self._images is None or not self._images.system.path.exists():
            try:
                self._images = await taskcell_images.ensure(self._home.cache, progress)
            except ImageError as error:
                raise VmFailure(str(error)) from error
        return self._images

    def launch(self, request: LaunchRequest) -> AbstractAsyncContextManager[Launched]:
        """Leaving the context, in whatever way, ends the VM and removes its disk."""
        return self._launch(request, lambda guest: guest.activate(request.hostname))

    def launch_unnamed(self, request: LaunchRequest) -> AbstractAsyncContextManager[Launched]:
        """With all done that needs no identity. The caller has yet to activate the guest."""

        async def prime(guest: Guest) -> None:
            default = (await self.images(request.progress)).root
            await guest.prime(shells=request.root.path == default.path)

        return self._launch(request, prime)

    async def snapshot_key(self, request: LaunchRequest) -> str:
        """Of the snapshot that it would start from now."""
        return await self._key(await self.images(request.progress), request.size, request.warmup)

    @asynccontextmanager
    async def _launch(self, request: LaunchRequest, last_step: _LastStep) -> AsyncIterator[Launched]:
        images = await self.images(request.progress)
        async with AsyncExitStack() as undo:
            folder = await undo.enter_async_context(folders.claim(self._home.vms, request.id))
            spec = _spec(folder, request.size, images, request.root)
            await disks.make_scratch(spec.scratch_disk, request.disk, request.seed)
            launched = None
            if snapshot := await self._snapshot(images, request.size, request.warmup, request.progress):
                undo.callback(snapshot.release)
                try:
                    launched = await undo.enter_async_context(self._start(spec, request, snapshot, last_step))
                except VmFailure as failure:
                    request.progress(f"the snapshot did not start: {one_line(str(failure), 400)}")
                    await disks.make_scratch(spec.scratch_disk, request.disk, request.seed)
            if launched is None:
                request.progress("booting a VM")
                launched = await undo.enter_async_context(self._start(spec, request, None, last_step))
                if snapshot:  # only now is it clear that the snapshot was at fault, and not the request
                    self._snapshots.drop(snapshot)
            yield launched

    async def prepare(self, size: VmSize, warmup: Warmup | None, progress: Progress) -> None:
        """Take a snapshot ahead of its first use. Whatever goes wrong is left for `launch` to report."""
        try:
            if snapshot := await self._snapshot(await self.images(progress), size, warmup, progress):
                snapshot.release()
        except TaskcellError as error:
            progress(f"no snapshot could be taken: {one_line(str(error), 400)}")

    async def sweep(self) -> None:
        """End and remove whatever dead workers of this home left of their VMs."""
        await folders.sweep(self._home.vms, self.driver.sweep)

    @asynccontextmanager
    async def _start(
        self, spec: VmSpec, request: LaunchRequest, snapshot: Hold | None, last_step: _LastStep
    ) -> AsyncIterator[Launched]:
        starting = self.driver.restore(spec, snapshot.path) if snapshot else self.driver.boot(spec)
        services: ChainMap[str, Service] = ChainMap()
        async with starting as vm, AsyncExitStack() as undo:
            async with _explained(vm):
                try:
                    async with asyncio.timeout(_RESTORE_SECONDS * self.driver.patience if snapshot else None):
                        guest = await undo.enter_async_context(self._connect(vm, services))
                except TimeoutError:
                    raise VmFailure("The restored guest did not answer.") from None
                if request.warmup and not snapshot:
                    await request.warmup.warm(guest, services)
                services.maps.append(request.services)  # type: ignore[arg-type]  # only the first is written
                await last_step(guest)
            sources = (spec.system_disk, spec.root_disk, *([snapshot.path] if snapshot else []))
            yield Launched(guest, snapshot is not None, vm, spec.scratch_disk, sources)

    async def _snapshot(
        self, images: Images, size: VmSize, warmup: Warmup | None, progress: Progress
    ) -> Hold | None:
        async def take(target: Path) -> None:
            progress(f"taking a {'warm' if warmup else 'bare'} snapshot, which later tasks will start from")
            disks.require_space(target, size.memory, purpose="A snapshot", advice="Free some space.")
            async with (
                self._room_for(LaunchRequest("", size, MIB, images.root)),
                folders.claim(self._home.vms, f"snapshot-{new_id()}") as folder,
            ):
                spec = _spec(folder, size, images, images.root)
                await disks.make_scratch(spec.scratch_disk, MIB)  # only holds the device's place
                async with self.driver.boot(spec, for_snapshot=True) as vm:
                    services: dict[str, Service] = {}
                    async with _explained(vm), self._connect(vm, services) as guest:
                        if warmup:
                            await warmup.warm(guest, services)
                    await asyncio.sleep(_SETTLE * self.driver.patience)
                    await vm.snapshot(target)

        if not self.driver.snapshots:
            return None
        return await self._snapshots.obtain(await self._key(images, size, warmup), take, progress)

    def _room_for(self, request: LaunchRequest) -> AbstractAsyncContextManager[None]:
        """Held while that VM runs. A launcher that keeps other VMs waiting makes way for it."""
        return nullcontext()

    async def _key(self, images: Images, size: VmSize, warmup: Warmup | None) -> str:
        return snapshot_key(await self.driver.fingerprint(), images, size, warmup.key if warmup else None)

    def _connect(self, vm: Vm, services: Mapping[str, Service]) -> AbstractAsyncContextManager[Guest]:
        return connect(vm, services, patience=self.driver.patience)


def _spec(folder: Path, size: VmSize, images: Images, root: RootImage) -> VmSpec:
    return VmSpec(
        id=folder.name,
        folder=folder,
        size=size,
        kernel=images.kernel.path,
        initramfs=images.initramfs.path,
        system_disk=images.system.path,
        root_disk=root.path,
        scratch_disk=folder / "scratch.ext4",
    )


@asynccontextmanager
async def _explained(vm: Vm) -> AsyncIterator[None]:
    try:
        yield
    except VmFailure as symptom:
        raise await postmortem.explain(vm, symptom) from None
