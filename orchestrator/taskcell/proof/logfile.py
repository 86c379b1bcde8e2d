"""The log's file and its one writer. Every call here blocks."""

import fcntl
import os
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import BinaryIO

from taskcell.core.errors import Conflict
from taskcell.proof.blobstore import BlobStore
from taskcell.proof.checkpoint import Checkpoint
from taskcell.proof.entries import claimed_seq, lines, parse_line
from taskcell.proof.files import append_durably, remove_unfinished, sync_path, write_durably
from taskcell.proof.keys import PublicKey
from taskcell.proof.layout import ATTESTATION, CHECKPOINT, DAMAGED_LOG, LOG, VERDICT, Fault
from taskcell.proof.merkle import Tree
from taskcell.proof.statements import VerdictPredicate
from taskcell.proof.stored import read_predicate


class LogFile:
    def __init__(self, folder: Path, key: PublicKey, *, fresh: bool) -> None:
        """Takes the file's lock, and cuts the file back to its last whole entry."""
        self.folder = folder
        self.tree = Tree()
        self._length = 0  # the bytes that are known to be durable
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as undo:
            self._file = undo.enter_context((folder / LOG).open("ab", buffering=0))
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(f"the log in {folder} is still being written; wait for its run") from None
            if (folder / ATTESTATION).exists() or (fresh and self._file.tell()):
                raise Conflict(f"{folder} already holds a run's log; each run needs a folder of its own")
            remove_unfinished(folder)
            self.blobs = undo.enter_context(closing(BlobStore(folder)))
            self._recover(_signed_so_far(folder, key))
            sync_path(folder)
            sync_path(folder.parent)
            undo.pop_all()

    def commit(self, blobs: Mapping[str, bytes], leaves: list[bytes]) -> tuple[int, bytes]:
        """Returns the tree's new size and root once the small blobs, and then the lines, are on the disk."""
        if blobs:
            self.blobs.store_small(blobs)
        if leaves:
            self._append(leaves)
        return self.tree.size, self.tree.root

    def close(self) -> None:
        with self._file:
            self.blobs.close()

    def _append(self, leaves: list[bytes]) -> None:
        batch = b"\n".join(leaves) + b"\n"
        try:
            append_durably(self._file, batch)
        except OSError:
            # No caller was told that these lines happened, and no checkpoint will cover them.
            with suppress(OSError):
                self._file.truncate(self._length)
            raise
        self._length += len(batch)
        for leaf in leaves:
            self.tree.append(leaf)

    def _recover(self, signed: list[Checkpoint]) -> None:
        unmet = {(each.size, each.root) for each in signed} - {(0, self.tree.root)}
        sizes = {size for size, _ in unmet}
        with (self.folder / LOG).open("rb") as file:
            for line in lines(file):
                if not self._is_next(line):
                    break
                self.tree.append(line[:-1])
                self._length += len(line)
                if self.tree.size in sizes:
                    unmet.discard((self.tree.size, self.tree.root))
            if unmet:
                raise Fault("it no longer matches a checkpoint that was signed for it")
            self._keep_damage(file)
        if self._file.tell():
            self._file.truncate(self._length)
            os.fsync(self._file.fileno())

    def _is_next(self, line: bytes) -> bool:
        try:
            parse_line(self.folder, line)
        except (ValueError, Fault):
            return False
        return line.endswith(b"\n") and claimed_seq(line) == self.tree.size

    def _keep_damage(self, file: BinaryIO) -> None:
        """A torn line was never acknowledged. Anything longer may have been, so it is kept as evidence."""
        file.seek(self._length)
        if b"\n" in (rest := file.read()):
            write_durably(self.folder / DAMAGED_LOG, rest)


def _signed_so_far(folder: Path, key: PublicKey) -> list[Checkpoint]:
    notes = [(folder / CHECKPOINT).read_bytes()] if (folder / CHECKPOINT).exists() else []
    if verdict := read_predicate(folder / VERDICT, VerdictPredicate):
        notes.append(verdict.checkpoint.encode())
    return [Checkpoint.verify(note, key, "an earlier checkpoint") for note in notes]
