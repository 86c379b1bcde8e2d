"""A repository as one git bundle: made on the client, and opened on the server, where it is hostile.

A bundle cannot say that its history is cut short. So each commit at which a shallow clone ends is also
listed as a ref of its own. A bundle that builds on an earlier one still lists all of its refs.
"""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from taskcell.delivery.borrowing import borrowing
from taskcell.delivery.git import Git, GitError
from taskcell.delivery.ownership import as_owner
from taskcell.delivery.parts.enclosing import enclose
from taskcell.delivery.parts.sources import ENCLOSED as PARTS

REF_LIMIT = 20_000

_TIP_LIMIT = 64
_DETACHED = "refs/taskcell/detached/"
_SHALLOW = "refs/taskcell/shallow/"
_KEPT = ("refs/heads/", "refs/tags/", _DETACHED, PARTS)


@dataclass(frozen=True)
class Packing:
    refs: Mapping[str, str]  # objects, by the ref's full name
    git: Git

    async def having(self, commits: Sequence[str]) -> set[str]:
        """Those of the commits that the repository has."""
        names = "".join(f"{commit}\n" for commit in commits).encode()
        found = await self.git.text("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=names)
        return {line.removesuffix(" commit") for line in found.split("\n") if line.endswith(" commit")}

    async def write(self, since: Sequence[str] = ()) -> Path:
        """The bundle, without the history of the commits `since`. It lasts as long as the packing.

        `git bundle create` would leave out each ref in that history, and so give the upload another name.
        """
        path, sha256 = self.git.folder / "upload.bundle", _format_of(self.refs) == "sha256"
        header = ["# v3 git bundle", "@object-format=sha256"] if sha256 else ["# v2 git bundle"]
        header += [f"-{commit}" for commit in since] + [f"{to} {ref}" for ref, to in self.refs.items()]
        wanted = [to for ref, to in self.refs.items() if ref == "HEAD" or ref.startswith(_KEPT)]
        revisions = "\n".join((*wanted, *(f"^{commit}" for commit in since), "")).encode()
        with path.open("wb", buffering=0) as file:
            file.write(os.fsencode("\n".join((*header, "", ""))))
            options = ("-q", "--revs", "--thin", "--delta-base-offset", "--stdout")
            await self.git.run("pack-objects", *options, stdin=revisions, into=file)
        return path


@asynccontextmanager
async def packing(clone: Path, tips: Sequence[tuple[str | None, str]]) -> AsyncIterator[Packing]:
    """Each tip is a commit, after its branch if it has one. Raises `GitError`.

    Their history and the tags in it are packed, and no other branch, nor the stash.
    """
    refs = {f"refs/heads/{branch}" if branch else _DETACHED + commit: commit for branch, commit in tips}
    commits = [commit for _, commit in tips]
    tags = await Git(clone, prefix=as_owner(clone)).text(
        "for-each-ref", "--format=%(objectname) %(refname)", *(f"--merged={c}" for c in commits), "refs/tags"
    )
    async with borrowing(clone) as git:
        refs |= await enclose(clone, commits, git)
        if (shallow := git.folder / "shallow").exists():
            roots = set((await git.text("rev-list", "--max-parents=0", *refs.values())).split())
            refs |= {_SHALLOW + end: end for end in shallow.read_text().split() if end in roots}
        yield Packing(refs | _listed(tags), git)


async def open_bundle(bundle: Path, folder: Path) -> Mapping[str, str]:
    """Makes `folder` a bare repository of the bundle, and returns the bundle's refs. Raises `GitError`.

    The folder may hold an opened bundle that this one builds on, whose refs are replaced.
    """
    folder.mkdir(mode=0o700, exist_ok=True)
    git = Git(folder, environment={"GIT_CEILING_DIRECTORIES": str(folder.parent)})
    refs = _listed(await git.text("bundle", "list-heads", str(bundle)))
    if not any(ref == "HEAD" or ref.startswith(_KEPT) for ref in refs):
        raise GitError("it has no branch, tag or HEAD")
    await create(folder, refs)
    await git.run("bundle", "unbundle", str(bundle))
    await place(folder, refs)
    return refs


async def create(folder: Path, refs: Mapping[str, str]) -> None:
    """An empty repository, of the kind that these refs need."""
    folder.mkdir(mode=0o700, exist_ok=True)
    await Git(folder).run("init", "-q", "--bare", "--template=", f"--object-format={_format_of(refs)}")


async def place(folder: Path, refs: Mapping[str, str]) -> None:
    """Gives a repository that has a bundle's objects that bundle's refs, and no others."""
    git, kept = Git(folder), {ref: target for ref, target in refs.items() if ref.startswith(_KEPT)}
    await asyncio.to_thread(shutil.rmtree, folder / "refs")
    (folder / "refs").mkdir()
    (folder / "HEAD").write_text("ref: refs/taskcell/none\n")
    (folder / "shallow").unlink(missing_ok=True)
    if ends := [target for ref, target in refs.items() if ref.startswith(_SHALLOW)]:
        (folder / "shallow").write_text("".join(f"{end}\n" for end in ends))
    commands = "".join(f"create {ref}\0{target}\0" for ref, target in kept.items())
    await git.run("update-ref", "-z", "--stdin", stdin=os.fsencode(commands))
    branches = [ref for ref in kept if ref.startswith("refs/heads/")]
    if len(branches) == 1 and refs.get("HEAD") in (None, kept[branches[0]]):
        await git.run("symbolic-ref", "HEAD", branches[0])
    elif "HEAD" in refs:
        await git.run("update-ref", "--no-deref", "HEAD", refs["HEAD"])


def tips_of(refs: Mapping[str, str]) -> tuple[str, ...]:
    """The commits that a later bundle may build on, the repository's own before those of its parts."""
    kinds = ("refs/heads/", _DETACHED, "HEAD", PARTS)
    tips = (target for kind in kinds for ref, target in refs.items() if ref.startswith(kind))
    return tuple(dict.fromkeys(tips))[:_TIP_LIMIT]


async def require_whole(folder: Path) -> None:
    """Git has hashed each object, so a bundle that lacks none holds exactly what its refs say."""
    await Git(folder).run("rev-list", "--objects", "--all", "--quiet")


def _listed(listing: str) -> dict[str, str]:
    if listing.count("\n") >= REF_LIMIT:
        raise GitError(f"it has more than {REF_LIMIT} branches and tags")
    return {ref: target for target, _, ref in (line.partition(" ") for line in listing.split("\n") if line)}


def _format_of(refs: Mapping[str, str]) -> str:
    return "sha256" if len(next(iter(refs.values()))) == 64 else "sha1"
