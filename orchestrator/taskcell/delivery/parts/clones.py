"""Where a repository on this machine keeps its submodules and its LFS content."""

import os
from dataclasses import dataclass
from pathlib import Path

from taskcell.delivery.git import Git
from taskcell.delivery.ownership import as_owner
from taskcell.delivery.parts.declared import Link
from taskcell.delivery.parts.store import Store


@dataclass(frozen=True)
class Clone:
    folders: tuple[Path, ...]  # git's: a linked work tree's own, then the common one
    work_tree: Path
    lfs: Store

    @classmethod
    async def at(cls, path: Path) -> "Clone":
        """Raises `GitError`."""
        git = Git(path, prefix=as_owner(path))
        own, common = [
            Path(await git.text("rev-parse", "--path-format=absolute", option))
            for option in ("--git-dir", "--git-common-dir")
        ]
        storage = await git.text("config", "--default=lfs", "--get", "lfs.storage")
        return cls((own, common), path, Store(common / storage))

    def submodules(self, link: Link) -> list["Clone"]:
        """Those that may have the link's commit. Neither its name nor its path leads out of this clone."""
        places = [(folder / "modules", link.name) for folder in dict.fromkeys(self.folders)]
        places.append((self.work_tree, f"{link.path}/.git"))
        found = (_inside(top, name) for top, name in places)
        return [
            Clone((folder,), _inside(self.work_tree, link.path) or folder, Store(folder / "lfs"))
            for folder in found
            if folder and os.path.isfile(folder / "HEAD")
        ]


def _inside(top: Path, name: str) -> Path | None:
    top, path = Path(os.path.realpath(top)), Path(os.path.realpath(top / name))
    return path if top in path.parents else None
