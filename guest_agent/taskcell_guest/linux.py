"""The system calls that Python 3.11 lacks. Each affects the caller's namespaces only."""

import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOATIME = 0x1, 0x2, 0x4, 0x400
MS_REMOUNT, MS_BIND, MS_MOVE, MS_REC = 0x20, 0x1000, 0x2000, 0x4000
MS_PRIVATE, MS_SLAVE, MS_SHARED = 0x40000, 0x80000, 0x100000
_MNT_DETACH = 0x2
_CLONE_NEWNS = 0x20000
_SIOCSIFFLAGS, _SIOCSIFADDR, _IFF_UP = 0x8914, 0x8916, 0x1
HOSTNAME_ADDRESS = "127.0.1.1"

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, what: str) -> None:
    if result != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{what}: {os.strerror(number)}")


def mount(source: str | Path, target: str | Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    """Makes `target` if it is missing."""
    if not os.access(target, os.F_OK):
        os.makedirs(target)
    result = _libc.mount(
        os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    )
    _check(result, f"mount {source} on {target}")


def pivot_root(new_root: Path) -> None:
    """Moves every process whose root is the caller's, and drops the old root."""
    os.chdir(new_root)
    _check(_libc.pivot_root(b".", b"."), "pivot_root")
    _check(_libc.umount2(b".", _MNT_DETACH), "umount of the old root")
    os.chdir("/")


def unshare_mounts() -> None:
    _check(_libc.unshare(_CLONE_NEWNS), "unshare")


def open_mount_namespace() -> int:
    return os.open("/proc/self/ns/mnt", os.O_RDONLY)


def enter_mount_namespace(namespace: int) -> None:
    _check(_libc.setns(namespace, _CLONE_NEWNS), "setns")


def raise_loopback() -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        # With no address but 127.0.0.1, AI_ADDRCONFIG makes IPv4 look-ups fail, even of localhost.
        alias = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(HOSTNAME_ADDRESS))
        fcntl.ioctl(handle, _SIOCSIFADDR, alias)


def counter(path: Path, name: str) -> int:
    """From one of the kernel's files that have a name and a number on each line."""
    for line in path.read_bytes().splitlines():
        key, value, *_ = line.split()
        if key == name.encode():
            return int(value)
    raise KeyError(f"{path} has no {name}")
