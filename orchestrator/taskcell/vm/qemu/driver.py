"""Boots, snapshots and restores VMs on QEMU."""

import asyncio
import os
import shutil
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import astuple
from functools import partial
from pathlib import Path

from taskcell.core.errors import VmFailure
from taskcell.core.result import Isolation
from taskcell.core.text import one_line
from taskcell.vm import process
from taskcell.vm.driver import Vm, VmSpec
from taskcell.vm.kvm import Cpu
from taskcell.vm.qemu import command, host
from taskcell.vm.qemu.memory import Memory, sealed_copy
from taskcell.vm.qemu.monitor import Monitor

PROGRAM = "qemu-system-x86_64"
_CHANNEL = "channel.sock"
_MEMORY, _DEVICES = "memory", "devices"  # the files of a snapshot
_MONITOR_SECONDS = 60
_EMULATED_PATIENCE = 10.0


class QemuVm:
    def __init__(
        self, vmm: process.VmmProcess, monitor: Monitor, folder: Path, memory: Memory | None
    ) -> None:
        self._vmm = vmm
        self._monitor = monitor
        self._folder = folder
        self._memory = memory

    async def dial(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.setblocking(False)
            with process.short_path(self._folder) as folder:
                connection.connect(str(folder / _CHANNEL))  # a unix socket connects or fails at once
        except OSError:
            connection.close()
            raise
        return connection

    async def pause(self) -> None:
        async with _explained(self._vmm, "pause the guest"):
            await self._monitor.call("stop")

    async def resume(self) -> None:
        async with _explained(self._vmm, "resume the guest"):
            await self._monitor.call("cont")

    async def snapshot(self, folder: Path) -> None:
        if self._memory is None:
            raise VmFailure("Only a VM that was booted for a snapshot can give one.")
        async with _explained(self._vmm, "take a snapshot"):
            (folder / _DEVICES).write_bytes(await self._monitor.save_devices())
        await asyncio.to_thread(self._memory.save, folder / _MEMORY)

    async def wait(self) -> str:
        return await self._vmm.wait()

    def console(self) -> str:
        return self._vmm.console()


class QemuDriver:
    snapshots = True

    def __init__(self) -> None:
        self._kvm_groups = host.kvm_groups()
        self._kvm = self._kvm_groups is not None
        self._cpu = Cpu.of_this_host()
        self._versions: dict[object, str] = {}
        self.patience = self._cpu.kvm_slowdown if self._kvm else _EMULATED_PATIENCE

    @property
    def isolation(self) -> Isolation:
        if self._kvm:
            name, why = "qemu-kvm", "QEMU runs without Firecracker's jailer and its resource limits"
        else:
            name, why = "qemu-emulated", "KVM is not usable, and QEMU's emulator is not a security boundary"
        return Isolation(name=name, enforcement="partial", why=why)

    async def fingerprint(self) -> str:
        status = os.stat(program := _program())
        stamp = (program, status.st_ino, status.st_ctime_ns)  # an upgrade changes it
        if stamp not in self._versions:
            asking = partial(
                subprocess.run, [program, "--version"], capture_output=True, text=True, check=False
            )
            self._versions[stamp] = (await asyncio.to_thread(asking)).stdout
        return f"{self.isolation.name} {command.MACHINE_VERSION}\n{self._versions[stamp]}{self._cpu.identity}"

    def boot(self, spec: VmSpec, *, for_snapshot: bool = False) -> AbstractAsyncContextManager[Vm]:
        return self._start(spec, Memory(spec.size.memory) if for_snapshot else None, None)

    @asynccontextmanager
    async def restore(self, spec: VmSpec, snapshot: Path) -> AsyncIterator[Vm]:
        try:
            devices = (snapshot / _DEVICES).read_bytes()
            memory = await asyncio.to_thread(sealed_copy, snapshot / _MEMORY)
        except OSError as error:
            raise VmFailure(f"The snapshot cannot be read: {error}.") from error
        if memory.size != spec.size.memory:
            raise VmFailure("The snapshot's memory file has the wrong size.")
        async with self._start(spec, memory, devices) as vm:
            yield vm

    async def sweep(self, folder: Path) -> None:
        await process.sweep(folder)

    @asynccontextmanager
    async def _start(self, spec: VmSpec, memory: Memory | None, devices: bytes | None) -> AsyncIterator[Vm]:
        clone = devices is not None
        tsc_khz = None if self._kvm or clone else await asyncio.to_thread(host.tsc_khz)
        async with AsyncExitStack() as undo:
            uid = undo.enter_context(process.lease_uid())
            ours, theirs = map(undo.enter_context, socket.socketpair())
            async with AsyncExitStack() as handed_over:
                handed_over.push(theirs)
                given = _open_for(spec, theirs, memory, handed_over)
                argv = command.arguments(spec.size, given, kvm=self._kvm, tsc_khz=tsc_khz, clone=clone)
                fds = [descriptor for descriptor in astuple(given) if descriptor is not None]
                vmm = await undo.enter_async_context(
                    process.spawn(
                        [_program(), *argv], spec.folder, uid=uid, groups=self._kvm_groups or (), fds=fds
                    )
                )
            monitor = Monitor(ours)
            async with _explained(vmm, "restore the snapshot" if clone else "start"):
                await monitor.greet()
                if devices is not None:
                    await monitor.load_devices(devices)
            yield QemuVm(vmm, monitor, spec.folder, None if clone else memory)


def _open_for(
    spec: VmSpec, monitor: socket.socket, memory: Memory | None, undo: AsyncExitStack
) -> command.Descriptors:
    def opened(path: Path, flags: int = os.O_RDONLY) -> int:
        descriptor = os.open(path, flags)
        undo.callback(os.close, descriptor)
        return descriptor

    try:
        listener = undo.enter_context(socket.socket(socket.AF_UNIX))
        (spec.folder / _CHANNEL).unlink(missing_ok=True)
        with process.short_path(spec.folder) as folder:
            listener.bind(str(folder / _CHANNEL))
        listener.listen()
        return command.Descriptors(
            monitor=monitor.fileno(),
            channel=listener.fileno(),
            kernel=opened(spec.kernel),
            initramfs=opened(spec.initramfs),
            system=opened(spec.system_disk),
            root=opened(spec.root_disk),
            scratch=opened(spec.scratch_disk, os.O_RDWR),
            memory=memory.descriptor if memory else None,
        )
    except OSError as error:
        raise VmFailure(f"A file that the VM needs cannot be opened: {error}.") from error


@asynccontextmanager
async def _explained(vmm: process.VmmProcess, action: str) -> AsyncIterator[None]:
    """Sets a deadline, and turns a silent or vanished monitor into what QEMU itself had to say."""
    try:
        async with asyncio.timeout(_MONITOR_SECONDS):
            yield
    except OSError as error:
        with suppress(TimeoutError):
            await asyncio.wait_for(vmm.wait(), 1)
        said = one_line(vmm.console()[-400:], 400) or str(error) or "it did not answer in time"
        raise VmFailure(f"QEMU could not {action}: {said}") from error


def _program() -> str:
    if path := shutil.which(PROGRAM):
        return path
    raise VmFailure(f"{PROGRAM} is missing. Run: sudo apt-get install qemu-system-x86")
