"""The submodules and LFS files that one commit names."""

import asyncio
import dataclasses
import os
import posixpath
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

from taskcell.delivery.git import Git, GitError
from taskcell.delivery.objects import (
    SYMLINK,
    TreeEntry,
    list_tree,
    map_blobs,
    new_blob,
    read_starts,
    records,
    spool,
)
from taskcell.delivery.parts.store import Pointer
from taskcell.delivery.workbench import GITLINK, Change

ATTRIBUTES = ".gitattributes"

_CONFIGS = (".gitmodules", ".lfsconfig")
_POINTER_SIZE = 1024  # bytes; git-lfs looks no further
_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize (\d{1,18})\n"
)
_LIKE_A_POINTER = re.compile(rb"\s*version \S*(git-lfs|git-media|hawser)")  # git-lfs takes more spellings
_MATCHING_SECONDS = 120  # a hostile pattern can make git very slow


@dataclass(frozen=True)
class Link:
    """A submodule, as its parent has it."""

    path: str
    commit: str
    name: str
    url: str | None
    skipped: bool  # by `update = none`


@dataclass(frozen=True)
class Declared:
    links: tuple[Link, ...] = ()
    uses_lfs: bool = False
    lfs_config: Mapping[str, str] = field(default_factory=dict)
    # The rest are the paths that LFS tracks, by what git has there.
    pointers: Mapping[str, Pointer] = field(default_factory=dict)
    malformed: Mapping[str, str] = field(default_factory=dict)  # their blobs
    plain: tuple[str, ...] = ()

    @property
    def lfs_url(self) -> str | None:
        url = self.lfs_config.get("lfs.url") or self.lfs_config.get("remote.origin.lfsurl")
        return url.rstrip("/") if url else None


async def read_declared(git: Git, commit: str) -> Declared:
    """`git` is a repository of the host's own, where scratch files may be made. Raises `GitError`."""

    def telling(entry: TreeEntry) -> bool:
        return entry.mode == GITLINK or entry.path in _CONFIGS or posixpath.basename(entry.path) == ATTRIBUTES

    entries = await list_tree(git, commit, lambda entry: entry.mode != SYMLINK and telling(entry))
    files = {entry.path: entry.object for entry in entries if entry.mode != GITLINK}
    modules, lfs_config = [await _config(git, files.pop(name, None)) for name in _CONFIGS]
    links = _links([entry for entry in entries if entry.mode == GITLINK], modules)
    mentions = await map_blobs(git, files.values(), lambda pieces: any(b"filter=lfs" in p for p in pieces))
    if not any(mentions.values()):
        return Declared(links, lfs_config=lfs_config)

    regular = await list_tree(git, commit, lambda entry: entry.mode not in (SYMLINK, GITLINK))
    tracked = await _tracked(git, commit, regular)
    starts = await read_starts(git, (entry.object for entry in tracked), _POINTER_SIZE)
    pointers, malformed, plain = {}, {}, []
    for entry in tracked:
        if pointer := _pointer(start := starts[entry.object]):
            pointers[entry.path] = pointer
        elif _LIKE_A_POINTER.match(start):
            malformed[entry.path] = entry.object
        elif start:
            plain.append(entry.path)
    return Declared(links, True, lfs_config, pointers, malformed, tuple(plain))


async def new_pointers(git: Git, change: Change) -> dict[str, Pointer]:
    """By path, each file of the change that reads as a pointer, whether LFS tracks it or not."""
    blobs = {path.path: blob for path in change.paths if (blob := new_blob(path))}
    starts = await read_starts(git, blobs.values(), _POINTER_SIZE)
    return {path: pointer for path, blob in blobs.items() if (pointer := _pointer(starts[blob]))}


def _pointer(content: bytes) -> Pointer | None:
    match = _POINTER.fullmatch(content)
    return Pointer(match[1].decode(), int(match[2])) if match else None


def _links(entries: Sequence[TreeEntry], config: Mapping[str, str]) -> tuple[Link, ...]:
    names = {
        path.rstrip("/"): match[1]
        for key, path in config.items()
        if (match := re.fullmatch(r"submodule\.(.+)\.path", key))
    }

    def link(entry: TreeEntry) -> Link:
        name = names.get(entry.path, entry.path)
        url, update = (config.get(f"submodule.{name}.{key}") for key in ("url", "update"))
        return Link(entry.path, entry.object, name, url, update == "none")

    return tuple(map(link, entries))


async def _config(git: Git, blob: str | None) -> dict[str, str]:
    """A file that git cannot parse says nothing."""
    try:
        listing = await git.text("config", "--no-includes", "-z", "--list", "--blob", blob) if blob else ""
    except GitError:
        return {}
    return {key: value for key, _, value in (record.partition("\n") for record in listing.split("\0")) if key}


async def _tracked(git: Git, commit: str, entries: Sequence[TreeEntry]) -> list[TreeEntry]:
    def read(file: BinaryIO) -> list[TreeEntry]:
        fields = records(file)
        answers = zip(entries, fields, fields, fields, strict=True)
        return [entry for entry, _, _, value in answers if value == "lfs"]

    names = b"".join(os.fsencode(entry.path) + b"\0" for entry in entries)
    with tempfile.TemporaryDirectory(dir=git.folder, prefix="attributes-") as folder:
        git = dataclasses.replace(git, environment={"GIT_INDEX_FILE": os.path.abspath(f"{folder}/index")})
        await git.run("read-tree", commit)
        try:
            async with asyncio.timeout(_MATCHING_SECONDS):
                return await spool(git, ("check-attr", "--cached", "-z", "--stdin", "filter"), names, read)
        except TimeoutError:
            raise GitError(f"the patterns in {ATTRIBUTES} take too long to match") from None
