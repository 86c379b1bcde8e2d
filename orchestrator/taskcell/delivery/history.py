"""The packs of a bare repository, and how they are cut down to the history of one commit."""

import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from taskcell.delivery.git import Git, GitError

_MOST_PACKS = 16
_KNOWN = "refs/taskcell/known"

Packs = Mapping[str, int]  # sizes, by file name


def packs_in(folder: Path) -> Packs:
    return {pack.name: pack.stat().st_size for pack in folder.glob("pack-*.pack")}


def _link(source: Path, target: Path) -> None:
    """Git never rewrites a pack, so it may be shared. It is copied where the disk has no links to give."""
    try:
        os.link(source, target)
    except FileExistsError:
        pass
    except OSError:
        shutil.copyfile(source, target)


def link_packs(source: Path, target: Path, names: Iterable[str]) -> None:
    """Raises `OSError` for one that is cut short: a pack is named for the checksum at its end."""
    for name in names:
        checksum = bytes.fromhex(name.removeprefix("pack-").removesuffix(".pack"))
        with (source / name).open("rb") as pack:
            pack.seek(-len(checksum), os.SEEK_END)
            if pack.read() != checksum:
                raise OSError(f"{name} is damaged")
        for file in (name, f"{name.removesuffix('.pack')}.idx"):
            _link(source / file, target / file)


@dataclass(frozen=True)
class History:
    """A repository that is being filled with `commit`. Its methods raise `GitError` or `OSError`."""

    git: Git
    commit: str

    @property
    def folder(self) -> Path:
        return self.git.folder / "objects/pack"

    @property
    def is_shallow(self) -> bool:
        return (self.git.folder / "shallow").exists()

    def borrow(self, source: Path, tip: str) -> Packs:
        """Takes in packs that hold the whole history of `tip`, which a fetch then does not ask for."""
        packs = packs_in(source)
        link_packs(source, self.folder, packs)
        (self.git.folder / _KNOWN).mkdir(parents=True, exist_ok=True)
        (self.git.folder / _KNOWN / tip).write_text(f"{tip}\n")
        return packs

    async def ancestors(self) -> list[str]:
        """Among the borrowed tips."""
        return list((await self._refs(f"--merged={self.commit}", _KNOWN)).values())

    async def fork_point(self, tips: Collection[str]) -> str | None:
        with suppress(GitError):  # it fails exactly when there is none
            return await self.git.text("merge-base", self.commit, *tips)
        return None

    async def pack(self, wanted: Iterable[str], beyond: Collection[str] = ()) -> Packs:
        """One pack of what those revisions need and the packs `beyond` lack, or none if that is nothing."""
        options = (
            "-q",
            "--revs",
            "--delta-base-offset",
            "--non-empty",
            *(f"--keep-pack={p}" for p in beyond),
        )
        revisions = "".join(f"{revision}\n" for revision in wanted).encode()
        made = await self.git.text("pack-objects", *options, "objects/pack/pack", stdin=revisions)
        return {name: (self.folder / name).stat().st_size for name in [f"pack-{made}.pack"] if made}

    async def cut(self, ancestor: str | None, packs: Packs) -> None:
        """Leaves the ancestor's packs, and one more with the rest of the commit's history and its tags."""
        tags = await self._refs(f"--merged={self.commit}", "refs/tags")
        foreign = "".join(f"delete {ref}\0\0" for ref in await self._refs("refs/tags") if ref not in tags)
        if foreign:
            await self.git.run("update-ref", "-z", "--stdin", stdin=os.fsencode(foreign))
        if len(packs) >= _MOST_PACKS:  # all but the largest become one
            ancestor, packs = None, dict([max(packs.items(), key=lambda pack: pack[1])])
        wanted = (self.commit, *tags.values(), *([f"^{ancestor}"] if ancestor else []))
        kept = {*packs, *await self.pack(wanted, packs)}
        for name in packs_in(self.folder).keys() - kept:
            for file in self.folder.glob(f"{name.removesuffix('.pack')}.*"):
                file.unlink()
        self.forget_tips()

    def forget_tips(self) -> None:
        shutil.rmtree(self.git.folder / _KNOWN, ignore_errors=True)

    def clear(self) -> None:
        for folder in (self.folder, self.git.folder / "refs"):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        for name in ("shallow", "packed-refs"):
            (self.git.folder / name).unlink(missing_ok=True)

    async def _refs(self, *filters: str) -> dict[str, str]:
        listing = await self.git.text("for-each-ref", "--format=%(refname) %(objectname)", *filters)
        return {
            ref: target for ref, _, target in (line.partition(" ") for line in listing.split("\n") if line)
        }
