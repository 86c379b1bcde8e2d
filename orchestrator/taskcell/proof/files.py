"""Files that appear whole or not at all, and folders read without following anything out of them."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from io import FileIO
from pathlib import Path
from typing import IO

from taskcell.core.text import one_line
from taskcell.core.units import KIB, format_size
from taskcell.proof.layout import FILE_NAME, MAX_FILES, Fault

_UNFINISHED = ".unfinished-"
_CHUNK = 64 * KIB


def sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_durably(
    path: Path, content: bytes | Path | IO[bytes], *, mode: int = 0o644, replace: bool = True
) -> None:
    """Without `replace`, the first of several writers wins and the others get FileExistsError."""
    draft = path.with_name(_UNFINISHED + secrets.token_hex(8))
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if isinstance(content, Path):
                with content.open("rb") as source:
                    shutil.copyfileobj(source, file)
            elif isinstance(content, bytes):
                file.write(content)
            else:
                shutil.copyfileobj(content, file)
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else os.link)(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    sync_path(path.parent)


def write_whole(path: Path, content: bytes) -> None:
    """No reader sees a part of it. It is not synced, so a crash may yet leave one."""
    draft = f"{path.parent}/{_UNFINISHED}{path.name}"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    try:
        _write_all(descriptor, content)
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise
    finally:
        os.close(descriptor)


def append_durably(file: FileIO, content: bytes) -> None:
    _write_all(file.fileno(), content)
    os.fsync(file.fileno())


def _write_all(descriptor: int, content: bytes) -> None:
    rest = memoryview(content)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def remove_unfinished(folder: Path) -> None:
    """Remove what a crash in `write_durably` or `write_whole` left."""
    for draft in folder.rglob(_UNFINISHED + "*"):
        draft.unlink()


def list_files(folder: Path) -> list[str]:
    """Sorted relative paths. A link, device or pipe is a fault, found before anything opens it."""
    names: list[str] = []
    for count, (name, is_file) in enumerate(_walk(folder, "")):
        if count >= MAX_FILES:
            raise Fault(f"the folder has more than {MAX_FILES} files")
        if is_file:
            names.append(name)
    return sorted(names)


def _walk(folder: Path, prefix: str) -> Iterator[tuple[str, bool]]:
    with os.scandir(folder) as children:
        for child in children:
            name = prefix + child.name
            if not FILE_NAME.fullmatch(name):
                raise Fault(f"{one_line(name)} was added: no file of a bundle has such a name")
            if child.is_dir(follow_symlinks=False):
                yield name, False
                yield from _walk(folder / child.name, name + "/")
            elif child.is_file(follow_symlinks=False):
                yield name, True
            else:
                raise Fault(f"{name} is not a regular file")


# These two also take a path as text: building a Path costs more than reading a small blob.
def file_digest(path: Path | str) -> str:
    digest = hashlib.sha256()
    with FileIO(path) as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
    return digest.hexdigest()


def read_bounded(path: Path | str, limit: int) -> bytes:
    with FileIO(path) as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise Fault(f"{Path(path).name} is larger than {format_size(limit)}")
        return file.readall()
