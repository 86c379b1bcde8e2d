"""Brings a commit's parts to the host, submodules' own included. What cannot be had becomes a gap."""

import asyncio
import posixpath
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from taskcell.core.remote import Remote
from taskcell.core.text import one_line
from taskcell.core.units import MIB, format_size
from taskcell.delivery.git import Git, GitError
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.parts.content import Content
from taskcell.delivery.parts.declared import Declared, Link, read_declared
from taskcell.delivery.parts.errors import Unavailable, before
from taskcell.delivery.parts.inventory import DEPTH_LIMIT, SUBMODULE_LIMIT, TOP, Gap, Inventory, Submodule
from taskcell.delivery.parts.reach import Reach
from taskcell.delivery.parts.sources import Sources
from taskcell.delivery.parts.urls import locate
from taskcell.delivery.remote import RemoteRepository
from taskcell.delivery.uploaded import UploadedRepository
from taskcell.delivery.workbench import Workbench
from taskcell.policy.globs import PathPatterns

TIME_LIMIT = 900  # seconds, for all the parts of one commit

_PATTERN_LIMIT = 100


@dataclass
class _Walk:
    movable: PathPatterns | None  # None for the base
    deadline: float
    found: Inventory = field(default_factory=Inventory)


class Gatherer:
    """For one run. `room` bounds, in bytes, both the submodules' history and the LFS content."""

    def __init__(
        self, bench: Workbench, find_sources: Callable[[], Awaitable[Sources]], reach: Reach, room: int
    ) -> None:
        self.content = Content(bench.folder / "parts/lfs", reach, bench.mirrors, room)
        self._bench = bench
        self._find_sources = find_sources  # asked only once a commit turns out to have parts
        self._sources: Sources | None = None
        self._reach = reach
        self._limit = self._room = room
        self._declared: dict[str, Declared] = {}
        self._fetched: dict[tuple[str, str], Workbench | str] = {}  # or else why not; by path and commit
        # What the base has. A change is the agent's, and must not send the host anywhere else.
        self._remotes: set[Remote] = set()
        self._lfs_configs: dict[str, Declared] = {}
        self._histories: dict[str, Workbench] = {}

    async def base(self) -> Inventory:
        return await self._walk(self._bench.base, None)

    async def change(self, commit: str, movable: PathPatterns) -> Inventory:
        """After `base`. Only a `movable` submodule may go to a commit outside its history at the base."""
        return await self._walk(commit, movable)

    async def _walk(self, commit: str, movable: PathPatterns | None) -> Inventory:
        walk = _Walk(movable, asyncio.get_running_loop().time() + TIME_LIMIT)
        await self._visit(walk, TOP, self._bench, commit, None, 0)
        return walk.found

    async def _visit(
        self, walk: _Walk, top: str, bench: Workbench, commit: str, sources: Sources | None, depth: int
    ) -> None:
        """Without `sources`, it has the repository's own."""
        try:
            async with before(walk.deadline):
                declared = self._declared.get(commit) or await read_declared(bench.git, commit)
        except (GitError, Unavailable) as error:
            walk.found.gaps.append(Gap("unknown", top or ".", commit, str(error)))
            return
        self._declared[commit] = declared
        if walk.movable is None:
            self._lfs_configs[top] = declared
        if not (declared.uses_lfs or declared.links):
            return
        sources = sources or await self._own_sources()
        if declared.uses_lfs:
            await self._fill(walk, top, declared, sources)
        for link in declared.links:
            path = posixpath.join(top, link.path)
            if why := _refusal(link, len(walk.found.submodules), depth):
                walk.found.gaps.append(Gap("submodule", path, link.commit, why))
                continue
            inner, nowhere = self._sources_of(walk, link, sources)
            if (path, link.commit) not in self._fetched:
                self._fetched[path, link.commit] = await self._obtain(walk, path, link, inner, nowhere)
            got, url = self._fetched[path, link.commit], f"{inner.remote.url}.git" if inner.remote else ""
            walk.found.submodules.append(
                Submodule(path, top, link, url, None if isinstance(got, str) else got)
            )
            if isinstance(got, str):
                walk.found.gaps.append(Gap("submodule", path, link.commit, got))
            else:
                await self._visit(walk, path, got, link.commit, inner, depth + 1)

    async def _own_sources(self) -> Sources:
        self._sources = self._sources or await self._find_sources()
        return self._sources

    async def _fill(self, walk: _Walk, top: str, declared: Declared, sources: Sources) -> None:
        found, at_base = walk.found, self._lfs_configs.get(top, Declared())
        wanted = _fetch_filter(at_base.lfs_config)
        pointers = [pointer for path, pointer in declared.pointers.items() if wanted.matches(path)]
        failed = await self.content.fetch(pointers, sources, at_base.lfs_url, walk.deadline)
        found.lfs[top] = {path: each for path, each in declared.pointers.items() if self.content.has(each)}
        found.plain += (posixpath.join(top, path) for path in declared.plain)
        found.gaps += (
            Gap("lfs", posixpath.join(top, path), each.oid, failed.get(each, ".lfsconfig leaves it out"))
            for path, each in declared.pointers.items()
            if not self.content.has(each)
        )
        found.gaps += (
            Gap("lfs", posixpath.join(top, path), blob, "its pointer is not in the usual form")
            for path, blob in declared.malformed.items()
        )

    def _sources_of(self, walk: _Walk, link: Link, parent: Sources) -> tuple[Sources, str]:
        """With the reason, if they have no remote."""
        clones = tuple(inner for clone in parent.clones for inner in clone.submodules(link))
        try:
            remote = locate(link.url, parent.remote, self._reach.forge)
            if walk.movable is None:
                self._remotes.add(remote)
            elif remote not in self._remotes:
                raise Unavailable("the host fetches only from URLs that the base names")
        except Unavailable as why:
            return Sources(clones, parent.upload), str(why)
        return Sources(clones, parent.upload, remote), ""

    async def _obtain(
        self, walk: _Walk, path: str, link: Link, sources: Sources, nowhere: str
    ) -> Workbench | str:
        if link.skipped:
            return ".gitmodules sets `update = none`"
        # Only the base's go through the mirror, since an agent chose the others.
        mirrors = self._bench.mirrors if walk.movable is None else None
        bench = Workbench(self._bench.folder / f"parts/{len(self._fetched)}", link.commit, mirrors)
        bench.git = replace(bench.git, file_limit=max(self._room, MIB))
        try:
            async with before(walk.deadline):
                await self._fetch(bench, walk, path, sources, nowhere)
            if await bench.git.text("cat-file", "-t", link.commit) != "commit":
                raise Unavailable("what it is pinned to is no commit")
            size = self._measure(bench)
        except (GitError, Unavailable) as error:
            await asyncio.to_thread(bench.remove)
            is_mendable = (await self._own_sources()).is_local and walk.movable is None
            advice = "; or run `git submodule update --init --recursive` in your clone" * is_mendable
            return one_line(str(error), 300) + advice
        self._room, bench.git = self._room - size, Git(bench.folder)
        self._histories.setdefault(path, bench)
        return bench

    async def _fetch(self, bench: Workbench, walk: _Walk, path: str, sources: Sources, nowhere: str) -> None:
        nearby: list[LocalRepository | UploadedRepository] = []
        if earlier := self._histories.get(path):
            nearby.append(LocalRepository(earlier.folder))
        if may_look := walk.movable is None or walk.movable.matches(path, link=True):
            nearby += (LocalRepository(clone.folders[0]) for clone in sources.clones)
            nearby += [UploadedRepository(path, sources.upload)] if sources.upload else []
        for repository in nearby:
            with suppress(GitError):
                return await repository.fetch(bench)
            self._measure(bench)
            await asyncio.to_thread(bench.remove)
        if not may_look:
            raise Unavailable("the host fetches a new commit of it only if --may-change names it")
        if sources.remote is None:
            raise Unavailable(nowhere)
        try:
            await RemoteRepository(await self._reach.repository(sources.remote)).fetch(bench)
        except GitError as error:
            self._measure(bench)
            words = "it asks for a login" if "could not read Username" in str(error) else str(error)
            raise Unavailable(f"{sources.remote.url} did not give {bench.base[:12]} ({words})") from None

    def _measure(self, bench: Workbench) -> int:
        """A fetch that was killed at the limit has left its unfinished pack."""
        size = sum(file.stat().st_size for file in bench.folder.glob("objects/pack/*"))
        if size and size >= self._room:
            raise Unavailable(
                f"it would pass {format_size(self._limit)}, a quarter of the policy's limits.disk"
            )
        return size


def _refusal(link: Link, count: int, depth: int) -> str | None:
    if "\n" in link.path + link.name:
        return "its name has a line break"
    if count >= SUBMODULE_LIMIT or depth >= DEPTH_LIMIT:
        return f"a task has at most {SUBMODULE_LIMIT} submodules, {DEPTH_LIMIT} deep"
    return None


def _fetch_filter(config: Mapping[str, str]) -> PathPatterns:
    def listed(key: str) -> list[str]:
        patterns = (each.strip() for each in config.get(key, "").split(",")[:_PATTERN_LIMIT])
        return [pattern for pattern in patterns if 0 < len(pattern) <= 1024]

    excluded = (f"!{pattern}" for pattern in listed("lfs.fetchexclude"))
    return PathPatterns.allowing([*(listed("lfs.fetchinclude") or ["*"]), *excluded])
