"""Writes a run's blobs. Every call here blocks, and any thread may make it.

A new file takes two fsyncs, and an entry often names several small ones. So small blobs are made durable
together, by one fsync of a spool, and only then get their files, which `flush` syncs later. After a crash the
spool makes those files again. No bundle has a spool: it is gone before the seal.
"""

import os
import struct
import threading
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path

from taskcell.core.units import KIB, MIB
from taskcell.proof.files import append_durably, sync_path, write_durably, write_whole
from taskcell.proof.layout import BLOBS

MAX_SPOOLED = 256 * KIB  # one blob; writing a larger one twice costs more than its fsyncs
SPOOL = ".spool"

_MAX_SPOOL = 32 * MIB  # past this, blobs go straight to their files until the spool has been emptied
_RECORD = struct.Struct(">32sI")  # the digest and length of the content that follows


class BlobStore:
    def __init__(self, folder: Path) -> None:
        """The caller holds the log's lock, and syncs `folder` before it stores anything."""
        self._folder = folder / BLOBS
        self._path = folder / SPOOL
        self._lock = threading.Lock()  # of the spool and `_unsynced`
        self._unsynced: list[Path] = []
        self._doubted = False
        self._folder.mkdir(exist_ok=True)
        if self._path.exists():
            self._restore()
        self.names = set(os.listdir(self._folder))
        if self.names:
            sync_path(self._folder)
        self._spool = self._path.open("wb", buffering=0)

    def store(self, content: bytes) -> str:
        digest = sha256(content).hexdigest()
        if digest not in self.names:
            write_durably(self._folder / digest, content)
            self.names.add(digest)
        return digest

    def store_small(self, blobs: Mapping[str, bytes]) -> None:
        """`blobs` are by their digests."""
        with self._lock:
            if self._spool.tell() > _MAX_SPOOL:
                for digest, content in blobs.items():
                    write_durably(self._folder / digest, content)
                return
            records = (_RECORD.pack(bytes.fromhex(name), len(blob)) + blob for name, blob in blobs.items())
            append_durably(self._spool, b"".join(records))
            for digest, content in blobs.items():
                write_whole(path := self._folder / digest, content)
                self._unsynced.append(path)

    def flush(self) -> None:
        """Syncs the files that only the spool vouches for, and empties it if no more came meanwhile.

        One call at a time.
        """
        with self._lock:
            paths, self._unsynced = self._unsynced, []
        if not paths:
            return
        try:
            for path in (*paths, self._folder):
                sync_path(path)
        except OSError:
            self._doubted = True  # a second fsync may be reported as good although the data is lost
            raise
        with self._lock:
            if not self._unsynced and not self._doubted:
                self._spool.truncate(0)
                self._spool.seek(0)

    def close(self) -> None:
        """If this fails the spool stays, for whoever opens the folder next."""
        with self._spool:
            if self._doubted:
                self._restore()
            else:
                self.flush()
            self._path.unlink(missing_ok=True)

    def _restore(self) -> None:
        for digest, content in self._spooled():
            write_durably(self._folder / digest, content)

    def _spooled(self) -> Iterator[tuple[str, bytes]]:
        """Up to the first torn record. No entry names that one, or any after it."""
        with self._path.open("rb") as file:
            while len(head := file.read(_RECORD.size)) == _RECORD.size:
                digest, length = _RECORD.unpack(head)
                if sha256(content := file.read(min(length, MAX_SPOOLED))).digest() != digest:
                    return
                yield digest.hex(), content
