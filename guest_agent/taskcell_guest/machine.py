"""The platform of a real VM: the only code that sets the clock, reseeds, loads drivers or uses vsock."""

import asyncio
import errno
import fcntl
import os
import socket
import struct
import subprocess
import time
from pathlib import Path

from taskcell_guest import linux
from taskcell_guest.platform import ServeHost
from taskcell_guest.wire import VSOCK_PORT

_FIRST_PID_NAMESPACE = 0xEFFFFFFC  # the kernel's PROC_PID_INIT_INO
_RNDADDENTROPY, _RNDRESEEDCRNG = 0x40085203, 0x5207
_NETLINK_AUDIT = 9
_VIRTIO = Path("/sys/bus/virtio")
_BLOCK, _CONSOLE = 2, 3  # virtio device ids
_CGROUPS = Path("/sys/fs/cgroup")
_KHUGEPAGED_SLEEP = Path("/sys/kernel/mm/transparent_hugepage/khugepaged/scan_sleep_millisecs")
_RESERVE = 32 * 1024 * 1024  # bytes kept from the jobs, so that the agent can report their running out
_POLL_SECONDS = 0.02
_NETWORK_MODULES = ("nft_chain_nat", "nft_ct", "nft_redir", "nft_reject_inet")
_SCRATCH_OPTIONS = "nobarrier,noinit_itable,no_prefetch_block_bitmaps"
# What every VM runs from the system disk, beside the agent itself.
_PROGRAMS = ("/bin/sh", "/bin/cp", "/bin/sed", "/usr/bin/git")
_LIBRARIES = ("libpcre2-8.so.0", "libselinux.so.1", "libacl.so.1", "libattr.so.1")


class Machine:
    cgroup = _CGROUPS / "jobs"

    def __init__(self) -> None:
        if os.getpid() != 1 or os.stat("/proc/self/ns/pid").st_ino != _FIRST_PID_NAMESPACE:
            raise SystemExit("The guest agent runs only as the first process of a taskcell VM.")
        subprocess.run(["/sbin/modprobe", "--all", *_NETWORK_MODULES], check=True)
        # Without favordynmods, each move into a cgroup waits out an RCU grace period.
        linux.mount("cgroup2", _CGROUPS, "cgroup2", options="favordynmods")
        (_CGROUPS / "cgroup.subtree_control").write_text("+memory")
        self.cgroup.mkdir()
        available = linux.counter(Path("/proc/meminfo"), "MemAvailable:") * 1024
        (self.cgroup / "memory.max").write_text(str(max(available - _RESERVE, available // 2)))
        # Else it would soon copy the snapshot's shared pages into huge ones, in every clone.
        if _KHUGEPAGED_SLEEP.exists():
            _KHUGEPAGED_SLEEP.write_text(str(2**32 - 1))
        _preload()
        self._unbound = [device for device in _devices(_BLOCK) if not (device / "driver").exists()]

    async def listen(self, serve: ServeHost) -> None:
        await (_listen_on_serial(serve) if _devices(_CONSOLE) else _listen_on_vsock(serve))

    def refresh(self, time_ns: int, entropy: bytes) -> None:
        self.set_clock(time_ns)
        with open("/dev/urandom", "wb", buffering=0) as pool:
            fcntl.ioctl(pool, _RNDADDENTROPY, struct.pack("ii", len(entropy) * 8, len(entropy)) + entropy)
            # Else the generator would go on from the snapshot's key for up to a minute.
            fcntl.ioctl(pool, _RNDRESEEDCRNG)

    def set_clock(self, time_ns: int) -> None:
        time.clock_settime_ns(time.CLOCK_REALTIME, time_ns)

    def mount_disks(self, root: Path, scratch: Path) -> None:
        """They are bound only now, so that a snapshot holds nothing of their content or size."""
        disks: dict[bool, str] = {}
        for device in self._unbound:
            (_VIRTIO / "drivers_probe").write_bytes(device.name.encode())
            (disk,) = (device / "block").iterdir()
            # Firecracker cannot set a serial number, but only one of the two is read-only.
            disks[(disk / "ro").read_bytes() == b"1\n"] = f"/dev/{disk.name}"
        if len(disks) != 2:
            raise OSError(errno.ENODEV, "the VM needs a read-only root disk and a writable scratch disk")
        linux.mount(disks[True], root, "erofs", linux.MS_RDONLY)
        linux.mount(disks[False], scratch, "ext4", linux.MS_NOATIME, _SCRATCH_OPTIONS)

    def open_audit(self) -> socket.socket:
        return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_AUDIT)

    def oom_kills(self) -> int:
        return linux.counter(Path("/proc/vmstat"), "oom_kill")


def _preload() -> None:
    """Into the page cache, so that clones share these from their snapshot instead of each reading its own."""
    mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    libraries = (f"/usr/lib/x86_64-linux-gnu/{name}" for name in _LIBRARIES)
    for path in filter(os.path.isfile, (*mapped, *_PROGRAMS, *libraries)):
        with open(path, "rb", buffering=0) as file:
            while file.read(65536):
                pass


def _devices(kind: int) -> list[Path]:
    devices = sorted((_VIRTIO / "devices").iterdir())
    return [device for device in devices if int((device / "device").read_text(), 16) == kind]


async def _listen_on_serial(serve: ServeHost) -> None:
    while not (ports := list(Path("/dev").glob("vport*"))):
        await asyncio.sleep(_POLL_SECONDS)
    # Stays open for good, since the driver discards what arrives on a closed port.
    port = os.open(ports[0], os.O_RDWR)
    while True:
        await serve(os.dup(port))
        # With no host, a port reads as ended at once, and there is no event to wait for.
        await asyncio.sleep(_POLL_SECONDS)


async def _listen_on_vsock(serve: ServeHost) -> None:
    with socket.socket(socket.AF_VSOCK, socket.SOCK_STREAM) as listener:
        listener.bind((socket.VMADDR_CID_ANY, VSOCK_PORT))
        listener.listen()
        listener.setblocking(False)
        # Side by side: after a restore, the old connection may not yet know that it is dead.
        async with asyncio.TaskGroup() as connections:
            while True:
                connection, (peer, _) = await asyncio.get_running_loop().sock_accept(listener)
                with connection:
                    if peer == socket.VMADDR_CID_HOST:
                        connections.create_task(serve(connection.detach()))
