"""Fits the host's Debian mirrors, which are listed for the default image, to a task's own."""

from collections.abc import Mapping

from taskcell_images import RootImage
from taskcell_images.debian import SUITE

_SOURCES = "/etc/apt/sources.list"
_IMAGES_OWN = "/etc/apt/sources.list.d/debian.sources"  # names a mirror that the policy may not allow


def for_image(files: Mapping[str, bytes], root: RootImage) -> dict[str, bytes]:
    """`files` are the registries' settings. Any other distribution keeps its own sources."""
    others = {path: content for path, content in files.items() if path != _SOURCES}
    if root.debian is None or _SOURCES not in files:
        return others
    sources = files[_SOURCES].replace(f" {SUITE}".encode(), f" {root.debian}".encode())
    return {_IMAGES_OWN: b"", **others, _SOURCES: sources}
