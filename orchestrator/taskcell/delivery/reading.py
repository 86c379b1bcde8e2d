"""Reads a few small files of a commit from git's objects, so that no symlink is followed."""

import dataclasses
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from taskcell.core.units import MIB, format_size
from taskcell.delivery.access import Access
from taskcell.delivery.git import Git, GitError
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.workbench import GITLINK, SYMLINK, TreeEntry, Workbench

READ_LIMIT = MIB  # of each file

_NO_FILE = {SYMLINK: "it is a symlink", GITLINK: "it is a submodule", "040000": "it is a folder"}


@dataclass(frozen=True)
class Unread:
    """Something is at the path, but not a file that may be read."""

    why: str  # a clause, such as "it is a symlink"


Contents = Mapping[str, bytes | Unread]  # by path; a path at which the commit has nothing is left out


async def read_files(git: Git, commit: str, paths: Sequence[str]) -> Contents:
    """The paths start at the repository's root. Raises `GitError`."""
    return {path: await _read(git, entry) for path, entry in (await _entries(git, commit, paths)).items()}


async def read_remote(access: Access, commit: str, paths: Sequence[str], mirrors: Mirrors) -> Contents:
    """A submitter is waiting, so a history that the mirror has never had is left for the run to fetch."""
    if not mirrors.knows(access.git_url):
        with suppress(GitError):  # not every server gives out single objects
            return await _glimpse(access, commit, paths)
    async with mirrors.scratch() as folder:
        bench = Workbench(folder, commit, mirrors)
        await bench.fetch(access.git_url, settings=access.git_settings, hidden=access.secrets)
        return await read_files(bench.git, commit, paths)


async def _glimpse(access: Access, commit: str, paths: Sequence[str]) -> Contents:
    """Fetches the one commit with its trees, and then the files."""
    with tempfile.TemporaryDirectory(prefix="taskcell-") as folder:
        bench = Workbench(Path(folder), commit)
        bench.create()
        settings = {
            **access.git_settings,
            "remote.forge.url": access.git_url,
            "fetch.negotiationAlgorithm": "noop",  # to have the commit is not to have its files
        }
        forge = dataclasses.replace(bench.git, settings=settings, hidden=access.secrets)
        fetch = ("fetch", "-q", "--no-tags", "--filter=blob:none")
        await forge.run(*fetch, "--depth=1", "forge", commit)
        entries = await _entries(bench.git, commit, paths)
        if blobs := [entry.object for entry in entries.values() if entry.mode not in _NO_FILE]:
            await forge.run(*fetch, "--no-write-fetch-head", "forge", *blobs)
        return await read_files(bench.git, commit, paths)


async def _entries(git: Git, commit: str, paths: Sequence[str]) -> dict[str, TreeEntry]:
    if not paths:
        return {}
    listing = await git.text("ls-tree", "-z", "--full-tree", commit, "--", *paths)
    rows = (line.partition("\t") for line in listing.split("\0"))
    return {path: TreeEntry(*header.split()[::2]) for header, _, path in rows if path in paths}


async def _read(git: Git, entry: TreeEntry) -> bytes | Unread:
    if entry.mode in _NO_FILE:
        return Unread(_NO_FILE[entry.mode])
    if int(await git.text("cat-file", "-s", entry.object)) > READ_LIMIT:
        return Unread(f"it is larger than {format_size(READ_LIMIT)}")
    return await git.run("cat-file", "blob", entry.object)
