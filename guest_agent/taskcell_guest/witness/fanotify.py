"""The kernel's events for one file system. They only notify, so no process ever waits for the reader."""

import ctypes
import fcntl
import os
import struct
import termios
from pathlib import Path
from typing import NamedTuple

MODIFY, CREATE, DELETE, OVERFLOW, RENAME, ON_FOLDER = 0x2, 0x100, 0x200, 0x4000, 0x10000000, 0x40000000
_CLOEXEC_NONBLOCK = 0x3
_REPORT_DFID_NAME_TARGET = 0x1E00
_MARK_ADD_FILESYSTEM = 0x101
_INFO_FID, _INFO_NEW_DFID_NAME = 1, 12
_METADATA = struct.Struct("=I4xQ4xi")  # length, mask, pid
_INFO = struct.Struct("=BxH8xI")  # kind, length, the handle's length
_HANDLE_OFFSET, _HANDLE_HEADER = 12, 8
_READ_SIZE = 8192

_libc = ctypes.CDLL(None, use_errno=True)

Handle = bytes
"""A `struct file_handle`. It names one inode, and is not reused when that is gone."""


class Name(NamedTuple):
    folder: Handle
    name: bytes


class Event(NamedTuple):
    mask: int  # the kernel merges the events of one process, name and inode
    pid: int
    inode: Handle
    at: Name | None
    to: Name | None


class Notifier:
    def __init__(self, mount: Path) -> None:
        self._mount = os.open(mount, os.O_RDONLY | os.O_DIRECTORY)
        self._fd = -1
        try:
            self._fd = _checked(
                _libc.fanotify_init(_CLOEXEC_NONBLOCK | _REPORT_DFID_NAME_TARGET, os.O_RDONLY)
            )
            mask = ctypes.c_uint64(MODIFY | CREATE | DELETE | RENAME | ON_FOLDER)
            _checked(_libc.fanotify_mark(self._fd, _MARK_ADD_FILESYSTEM, mask, self._mount, None))
        except OSError:
            self.close()
            raise

    def fileno(self) -> int:
        return self._fd

    def read(self) -> list[Event]:
        try:
            data = os.read(self._fd, _READ_SIZE)
        except BlockingIOError:
            return []
        events, start = [], 0
        while start < len(data):
            length, mask, pid = _METADATA.unpack_from(data, start)
            events.append(_event(mask, pid, data, start + _METADATA.size, start + length))
            start += length
        return events

    def queued(self) -> int:
        """The kernel counts a header's worth of bytes for each event."""
        size: int = struct.unpack("i", fcntl.ioctl(self._fd, termios.FIONREAD, bytes(4)))[0]
        return size // _METADATA.size

    def inspect(self, handle: Handle) -> tuple[os.stat_result, bytes] | None:
        """An inode's status and its present path, or None if it is gone."""
        if (fd := _libc.open_by_handle_at(self._mount, handle, os.O_PATH | os.O_CLOEXEC)) < 0:
            return None
        try:
            path, status = os.readlink(b"/proc/self/fd/%d" % fd), os.fstat(fd)
        except OSError:
            return None
        finally:
            os.close(fd)
        return (status, path) if status.st_nlink else None

    def close(self) -> None:
        os.close(self._mount)
        if self._fd >= 0:
            os.close(self._fd)


def _event(mask: int, pid: int, data: bytes, start: int, end: int) -> Event:
    inode, at, to = b"", None, None
    while start < end:
        kind, length, handle_length = _INFO.unpack_from(data, start)
        name_start = start + _HANDLE_OFFSET + _HANDLE_HEADER + handle_length
        handle = data[start + _HANDLE_OFFSET : name_start]
        if kind == _INFO_FID:
            inode = handle
        elif kind == _INFO_NEW_DFID_NAME:
            to = Name(handle, data[name_start : data.index(0, name_start)])
        else:
            at = Name(handle, data[name_start : data.index(0, name_start)])
        start += length
    return Event(mask, pid, inode, at, to)


def _checked(result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"fanotify: {os.strerror(number)}")
    return result
