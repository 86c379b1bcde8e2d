"""Copies an unfinished run off its host, so that another can seal it if that host is lost. Calls block.

A copy is a series of archives, `copies/RUN/END-START`. Each has the log's bytes from START to END, a signed
checkpoint that covers the log up to there, and the files that are new since the one before. The last ends
at the verdict, if the run got so far as to deliver.
"""

import os
import shutil
import tarfile
import tempfile
import threading
import zlib
from gzip import BadGzipFile
from io import BytesIO
from itertools import islice
from pathlib import Path

from taskcell.fleet.storage.objects import Objects
from taskcell.proof.entries import lines
from taskcell.proof.layout import (
    ATTESTATION,
    BLOBS,
    CHECKPOINT,
    DIGEST,
    FILE_NAME,
    LOG,
    SUMMARY,
    VERDICT,
    Fault,
)
from taskcell.proof.statements import VerdictPredicate
from taskcell.proof.stored import read_predicate

COPIES = "copies/"

_NEVER = {LOG, CHECKPOINT, SUMMARY, ATTESTATION}


class Copier:
    def __init__(self, objects: Objects, run: str, folder: Path) -> None:
        self._objects = objects
        self._run = run
        self._folder = folder
        self._entries = self._offset = 0
        self._sent: dict[str, int] = {}  # by name, when it was written
        self._blobs: set[str] = set()  # that were sent; one never changes
        self._sending = threading.Lock()

    def catch_up(self) -> None:
        """To the log's stored checkpoint, unless that may lie beyond the verdict."""
        with self._sending:
            if not (self._folder / CHECKPOINT).exists():
                return
            note = (self._folder / CHECKPOINT).read_text()
            if _size(note) > self._entries and not (self._folder / VERDICT).exists():
                self._send(note, verdict=False)

    def secure_verdict(self) -> None:
        """With all that delivering it takes."""
        with self._sending:
            signed = read_predicate(self._folder / VERDICT, VerdictPredicate)
            assert signed, "the verdict is signed first"
            self._send(signed.checkpoint, verdict=True)

    def _send(self, note: str, *, verdict: bool) -> None:
        files = {
            name: path.stat().st_mtime_ns
            for path in self._folder.iterdir()
            if FILE_NAME.fullmatch(name := path.name)
            and name not in _NEVER
            and (verdict or name != VERDICT)
            and path.is_file()
        }
        blobs = list(filter(DIGEST.fullmatch, set(os.listdir(self._folder / BLOBS)) - self._blobs))
        names = [name for name, written in files.items() if self._sent.get(name) != written]
        names += [f"{BLOBS}/{digest}" for digest in blobs]
        with tempfile.TemporaryFile(dir=self._folder.parent) as piece, (self._folder / LOG).open("rb") as log:
            log.seek(self._offset)
            length = sum(map(len, islice(lines(log), _size(note) - self._entries)))
            log.seek(self._offset)
            with tarfile.open(fileobj=piece, mode="w:gz", compresslevel=1) as archive:
                archive.addfile(_member(LOG, length), log)
                archive.addfile(_member(CHECKPOINT, len(note.encode())), BytesIO(note.encode()))
                for name in names:
                    with (self._folder / name).open("rb") as file:
                        archive.addfile(archive.gettarinfo(arcname=name, fileobj=file), file)
            end = self._offset + length
            self._objects.put(
                f"{COPIES}{self._run}/{end:016}-{self._offset:016}{'-verdict' * verdict}", piece
            )
        self._entries, self._offset, self._sent = _size(note), end, files
        self._blobs.update(blobs)


def restore(objects: Objects, run: str, folder: Path) -> None:
    """Put the copy together in a new folder. Raises `Fault` if it is damaged, and checks no signature."""
    (folder / BLOBS).mkdir(parents=True)
    (folder / LOG).touch()
    for stored in objects.list(f"{COPIES}{run}/"):
        with tempfile.TemporaryFile(dir=folder.parent) as piece:
            objects.get(stored.key, piece)
            piece.seek(0)
            try:
                with tarfile.open(fileobj=piece) as archive:
                    _apply(archive, folder, int(stored.key.split("/")[-1].split("-")[1]))
            except (tarfile.TarError, zlib.error, EOFError, ValueError, LookupError, BadGzipFile) as error:
                raise Fault(f"{stored.key} is damaged") from error


def discard(objects: Objects, run: str) -> None:
    for stored in objects.list(f"{COPIES}{run}/"):
        objects.delete(stored.key)


def _apply(archive: tarfile.TarFile, folder: Path, offset: int) -> None:
    for member in archive:
        placed = FILE_NAME.fullmatch(member.name) and (folder / member.name).parent.is_dir()
        if not (member.isreg() and placed and (content := archive.extractfile(member))):
            raise ValueError("it holds what no bundle does")
        with (folder / member.name).open("r+b" if member.name == LOG else "wb") as file:
            file.seek(offset if member.name == LOG else 0)
            shutil.copyfileobj(content, file)


def _member(name: str, size: int) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.size = size
    return member


def _size(note: str) -> int:
    return int(note.split("\n")[1])
