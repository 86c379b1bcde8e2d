"""Counts what an image's layers hold, and refuses those that could only be meant to do harm."""

import posixpath
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from taskcell_images.errors import ImageError
from taskcell_images.oci.jail import too_large
from taskcell_images.oci.limits import Limits


def survey(layers: Sequence[Path], limits: Limits) -> int:
    """Returns the bytes in their files."""
    size = count = 0
    folders = {""}
    for number, layer in enumerate(layers, 1):
        for member in _members(layer, number):
            name = _inside(member.name, number)
            if member.islnk():
                _inside(member.linkname, number)
            if not name and not member.isdir():
                raise _hostile(number, "replaces the root folder itself")
            if name.count("/") >= limits.depth:
                raise _hostile(number, f"has a path more than {limits.depth} folders deep")
            size, count = size + max(member.size, 0), count + (not member.isdir())
            folder = name if member.isdir() else posixpath.dirname(name)
            while folder not in folders:  # one that has no entry of its own is made all the same
                folders.add(folder)
                folder = posixpath.dirname(folder)
            if size > limits.size or count + len(folders) > limits.files:
                raise too_large(limits)
    return size


def _members(layer: Path, number: int) -> Iterator[tarfile.TarInfo]:
    try:
        if layer.stat().st_size == 0:
            return
        with tarfile.open(layer, "r:") as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # or it would keep them all
                yield member
    except FileNotFoundError:
        raise ImageError(f"layer {number} does not match its digest. Build or save the image again") from None
    except (tarfile.TarError, ValueError, MemoryError, RecursionError):
        raise ImageError(f"layer {number} is not a sound tar. Build or save the image again") from None


def _inside(name: str, number: int) -> str:
    path = posixpath.normpath(name.lstrip("/") or ".")
    if path.partition("/")[0] == "..":
        raise _hostile(number, f"names a path outside its root, {name[:100]!a}")
    return "" if path == "." else path


def _hostile(number: int, deed: str) -> ImageError:
    return ImageError(f"layer {number} {deed}. Do not trust this image")
