"""LFS content in a folder, laid out as git-lfs has it. Nothing enters without its hash. Every call blocks."""

import hashlib
import os
import re
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from taskcell.core.units import MIB, format_size
from taskcell.delivery.parts.errors import Unavailable

_MEMBER = re.compile(r"objects/[0-9a-f]{2}/[0-9a-f]{2}/([0-9a-f]{64})")


@dataclass(frozen=True, order=True)
class Pointer:
    oid: str  # the content's SHA-256
    size: int

    @property
    def place(self) -> str:
        return f"objects/{self.oid[:2]}/{self.oid[2:4]}/{self.oid}"


@dataclass(frozen=True)
class Store:
    folder: Path

    def path(self, pointer: Pointer) -> Path:
        return self.folder / pointer.place

    def holds(self, pointer: Pointer) -> bool:
        path = self.path(pointer)
        return os.path.isfile(path) and path.stat().st_size == pointer.size

    @contextmanager
    def receiving(self, pointer: Pointer) -> Iterator[Callable[[bytes], None]]:
        """Yields what takes each piece. Raises `Unavailable` unless they make up the pointer's content."""
        path, digest = self.path(pointer), hashlib.sha256()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent) as draft:

            def write(piece: bytes) -> None:
                if draft.tell() + len(piece) > pointer.size:
                    raise Unavailable("the content is longer than its pointer says")
                digest.update(piece)
                draft.write(piece)

            yield write
            if Pointer(digest.hexdigest(), draft.tell()) != pointer:
                raise Unavailable("the content does not have the hash that its pointer gives")
            draft.flush()
            path.unlink(missing_ok=True)
            with suppress(FileExistsError):  # another run's, and the same
                os.link(draft.name, path)

    def add(self, pointer: Pointer, content: IO[bytes]) -> None:
        with self.receiving(pointer) as write:
            while piece := content.read(MIB):
                write(piece)

    def copy_from(self, other: "Store", pointers: Iterable[Pointer]) -> None:
        """Whichever of them the other has, readable and undamaged."""
        for pointer in pointers:
            with suppress(OSError, Unavailable):
                if other.holds(pointer):
                    with other.path(pointer).open("rb") as content:
                        self.add(pointer, content)

    def pack(self, pointers: Iterable[Pointer], archive: Path) -> None:
        with tarfile.open(archive, "w") as tar:
            for pointer in sorted(pointers):
                member = tarfile.TarInfo(pointer.place)
                member.size = pointer.size
                with self.path(pointer).open("rb") as content:
                    tar.addfile(member, content)

    def unpack(self, archive: Path, limit: int) -> set[Pointer]:
        """The archive may be hostile: what is not content under its own hash is passed over."""
        found, size = set(), 0
        with suppress(tarfile.TarError), tarfile.open(archive, "r:") as tar:
            for member in tar:
                if not (member.isfile() and (match := _MEMBER.fullmatch(member.name))):
                    continue
                if (size := size + member.size) > limit:
                    raise Unavailable(f"its new LFS files hold more than {format_size(limit)}")
                pointer, content = Pointer(match[1], member.size), tar.extractfile(member)
                assert content, "it is a file"
                with suppress(Unavailable):
                    self.add(pointer, content)
                    found.add(pointer)
        return found

    def touch(self, pointers: Iterable[Pointer]) -> None:
        for pointer in pointers:
            with suppress(OSError):
                os.utime(self.path(pointer))


def trim(stores: Path, limit: int) -> None:
    """Removes content from the stores in a folder, the least recently used first, until the rest fits."""
    files = []
    for path in stores.glob("*/objects/*/*/*"):
        with suppress(FileNotFoundError):
            files.append(((found := path.stat()).st_mtime, found.st_size, path))
    for _, size, path in sorted(files, reverse=True):
        if (limit := limit - size) < 0:
            path.unlink(missing_ok=True)
