"""Images that a project keeps: the recipes that make them, and the archives that clients send."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from taskcell.core.shell import ShellCommand
from taskcell.core.units import GIB, format_size
from taskcell.core.upload import TooLarge
from taskcell.core.value import Value

IMAGE_NAME = r"[a-z0-9]+(?:[._-][a-z0-9]+)*"
ARCHIVE_LIMIT = 8 * GIB


def _name(name: str) -> str:
    if not re.fullmatch(IMAGE_NAME, name) or name.endswith((".tar", ".tar.gz", ".tgz")):
        raise ValueError("use lower-case letters and digits, joined by - _ or a dot, like node-22")
    return name


def _package(package: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]+(?::[a-z0-9]+)?(?:[=/][A-Za-z0-9+.:~*-]+)?", package):
        raise ValueError("write a package as apt names it, like libpq-dev or jq=1.6-2.1")
    return package


def _words(value: object) -> object:
    return value.split() if isinstance(value, str) else value


def _lone(value: object) -> object:
    return (value,) if isinstance(value, str) else value


StoredName = Annotated[str, Field(max_length=64), AfterValidator(_name)]
Package = Annotated[str, Field(max_length=128), AfterValidator(_package)]


class Steps(Value):
    """What root does to a base, in this order."""

    packages: Annotated[tuple[Package, ...], Field(max_length=200), BeforeValidator(_words)] = ()
    commands: Annotated[tuple[ShellCommand, ...], Field(max_length=64), BeforeValidator(_lone)] = ()


class Build(Steps):
    """Makes a task the build of an image. The task's `image` is the base, and its `env` the image's."""

    name: StoredName


def require_small_archive(size: int) -> None:
    if size > ARCHIVE_LIMIT:
        raise TooLarge(
            f"the image's archive is larger than {format_size(ARCHIVE_LIMIT)}, the most that a server keeps; "
            "make the image smaller"
        )
