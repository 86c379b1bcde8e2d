"""Guest memory on its way into and out of a snapshot. QEMU never sees the snapshot's own files.

QEMU 7.2 opens a memory file for writing even to map it privately, so a VMM that could open the snapshot could
poison every later clone. Clones map a sealed copy instead, which nobody can change, and share its pages.
"""

import fcntl
import functools
import os
import threading
import weakref
from pathlib import Path

from taskcell.vm.disks import data_spans

_SEALS = fcntl.F_SEAL_WRITE | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_SEAL
_loading = threading.Lock()


class Memory:
    """A file in RAM that has no name. It is freed once neither we nor any VMM refers to it."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.descriptor = os.memfd_create("taskcell-guest", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        weakref.finalize(self, os.close, self.descriptor)
        os.ftruncate(self.descriptor, size)

    def save(self, path: Path) -> None:
        with path.open("xb") as file:
            file.truncate(self.size)
            _copy_data(self.descriptor, file.fileno())


def sealed_copy(path: Path) -> Memory:
    status = path.stat()
    with _loading:
        return _load(path, status.st_size, (status.st_ino, status.st_mtime_ns))


@functools.lru_cache(maxsize=3)  # a bare snapshot, and a warm one for each of two models
def _load(path: Path, size: int, version: tuple[int, int]) -> Memory:
    memory = Memory(size)
    with path.open("rb") as file:
        _copy_data(file.fileno(), memory.descriptor)
    fcntl.fcntl(memory.descriptor, fcntl.F_ADD_SEALS, _SEALS)
    return memory


def _copy_data(source: int, target: int) -> None:
    """Skips the holes, which are the pages that the guest never touched."""
    for offset, end in data_spans(source):
        os.lseek(target, offset, os.SEEK_SET)
        while offset < end and (sent := os.sendfile(target, source, offset, end - offset)):
            offset += sent
