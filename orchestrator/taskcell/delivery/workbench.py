"""The host's own bare repository for one run, where a guest's objects become a commit."""

import dataclasses
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from taskcell.core.units import GIB, MIB, format_size
from taskcell.delivery.git import Git, GitError
from taskcell.delivery.history import History
from taskcell.delivery.mirror import Mirrors

PACK_LIMIT = 512 * MIB
CONTENT_LIMIT = 2 * GIB  # of the changed files, unpacked
PATH_LIMIT = 100_000

GITLINK = "160000"
SYMLINK = "120000"
_ABSENT = "000000"


@dataclass(frozen=True)
class TreeEntry:
    mode: str
    object: str


@dataclass(frozen=True)
class ChangedPath:
    path: str  # bytes that are not UTF-8 are kept as surrogates
    old_mode: str
    new_mode: str
    old_object: str
    new_object: str

    @property
    def added(self) -> bool:
        return self.old_mode == _ABSENT

    @property
    def deleted(self) -> bool:
        return self.new_mode == _ABSENT

    @property
    def is_link(self) -> bool:
        """Before or after, it is a symlink or a submodule."""
        return not {self.old_mode, self.new_mode}.isdisjoint((SYMLINK, GITLINK))

    @property
    def old(self) -> TreeEntry | None:
        return None if self.added else TreeEntry(self.old_mode, self.old_object)

    @property
    def new(self) -> TreeEntry | None:
        return None if self.deleted else TreeEntry(self.new_mode, self.new_object)


@dataclass(frozen=True)
class Change:
    """A commit that descends from the base. If the host made it, it has one parent: see `Workbench.onto`."""

    commit: str
    tree: str
    paths: tuple[ChangedPath, ...]
    insertions: int
    deletions: int
    pack: Path  # just the objects that the base lacks; its index lies beside it


class Workbench:
    """Its methods raise `GitError`."""

    def __init__(self, folder: Path, base: str, mirrors: Mirrors | None = None) -> None:
        self.folder = folder
        self.base = base
        self.onto: str | None = None  # the parent of its commits, if that is a descendant of the base
        self.mirrors = mirrors
        self.git = Git(folder)
        self.base_packs: tuple[Path, ...] = ()
        self._tags: bytes | None = None

    @property
    def object_format(self) -> str:
        return "sha256" if len(self.base) == 64 else "sha1"

    @property
    def _unsynced(self) -> Git:
        """For packs that no mirror will link to, and that are of no use after a crash."""
        return dataclasses.replace(self.git, settings={**self.git.settings, "core.fsync": "none"})

    def create(self) -> None:
        """An empty bare repository, as gitrepository-layout(5) has it. One that is there already is kept."""
        if (self.folder / "HEAD").exists():
            return
        extension = "[extensions]\nobjectFormat = sha256\n" if self.object_format == "sha256" else ""
        try:
            self.folder.mkdir(parents=True, mode=0o700, exist_ok=True)
            for name in ("objects/info", "objects/pack", "refs"):
                (self.folder / name).mkdir(parents=True, exist_ok=True)
            (self.folder / "config").write_text(
                f"[core]\nrepositoryFormatVersion = {1 if extension else 0}\nbare = true\n{extension}"
            )
            (self.folder / "HEAD").write_text("ref: refs/heads/master\n")
        except OSError as error:
            raise GitError(f"{error.filename or self.folder}: {error.strerror}") from None

    async def fetch(
        self,
        source: str,
        *options: str,
        settings: Mapping[str, str],
        hidden: tuple[str, ...] = (),
        mirror: str | None = None,
    ) -> None:
        """Take the base, its history and the tags in that history, and nothing else of the repository.

        `mirror` names the repository, if `source` is not the same from one task to the next.
        """
        is_new = not (self.folder / "objects").exists()  # or else it may hold what no mirror may
        self.create()
        git = dataclasses.replace(self.git, settings={**settings, "fetch.unpackLimit": "1"}, hidden=hidden)
        wanted = f"{self.base}:refs/taskcell/base"
        pull = partial(git.run, "fetch", "-q", "--update-shallow", *options, "--", source, wanted)
        if self.mirrors and is_new:
            await self.mirrors.fill(mirror or source, History(self.git, self.base), pull)
        else:
            await pull()
        self.base_packs, self._tags = tuple(sorted(self.folder.glob("objects/pack/*.pack"))), None

    async def pack_since(self, commit: str) -> Path | None:
        """What one who has that commit's history lacks of the base's, with an index beside it.

        Annotated tags are always in it. None unless the commit is the base or one of its ancestors.
        """
        try:
            await self.git.run("merge-base", "--is-ancestor", "--end-of-options", commit, self.base)
        except GitError:
            return None
        tags = await self.git.text("for-each-ref", "--format=%(objectname)", "refs/tags")
        wanted = "".join(f"{name}\n" for name in (self.base, f"^{commit}", *tags.split())).encode()
        name = await self._unsynced.text(
            "pack-objects", "-q", "--revs", "--delta-base-offset", "since", stdin=wanted
        )
        return self.folder / f"since-{name}.pack"

    async def tags(self) -> bytes:
        """In the form of a `packed-refs` file."""
        if self._tags is None:
            has_any = (self.folder / "refs/tags").exists() or (self.folder / "packed-refs").exists()
            listing = ("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
            self._tags = await self.git.run(*listing) if has_any else b""
        return self._tags

    async def take(self, pack: Path, tree: str, *, author: str, message: str) -> Change | None:
        """Check a guest's pack and commit its tree on the base. None if the tree is the base's own."""
        if not re.fullmatch(rf"[0-9a-f]{{{len(self.base)}}}", tree):
            raise GitError("the guest did not name a tree")
        # --strict refuses malformed objects, missing ones, `.git` entries and unsafe `.gitmodules`.
        await self._unsynced.run(
            "index-pack", "--stdin", "--strict", f"--max-input-size={PACK_LIMIT}", stdin=pack
        )
        if await self.git.text("cat-file", "-t", tree) != "tree":
            raise GitError("the guest did not name a tree")
        return await self.commit(tree, author=author, message=message)

    async def commit(self, tree: str, *, author: str, message: str) -> Change | None:
        name, _, address = author.removesuffix(">").partition(" <")
        signed = dataclasses.replace(self.git, settings={"user.name": name, "user.email": address})
        commit = await signed.text("commit-tree", tree, "-p", self.onto or self.base, stdin=message.encode())
        return await self._change(commit, tree)

    async def adopt(self, commit: str) -> Change | None:
        """Of a commit that is here already, and descends from the base. None if its tree is the base's."""
        return await self._change(commit, await self.tree_of(commit))

    async def tree_of(self, commit: str) -> str:
        return await self.git.text("rev-parse", f"{commit}^{{tree}}")

    async def write_bundle(self, change: Change, branch: str, *, with_base: bool = False) -> Path:
        path = self.folder / "change.bundle"
        await self.git.run("update-ref", f"refs/heads/{branch}", change.commit)
        await self.git.run(
            "bundle", "create", "-q", str(path), branch, *([] if with_base else [f"^{self.base}"])
        )
        return path

    async def write_patch(self, change: Change) -> Path:
        """Always one diff from the base, so a longer history has no mail header."""
        path = self.folder / "change.patch"
        if await self.git.text("rev-parse", f"{change.commit}^@") == self.base:
            command = ["format-patch", "-1", "--stdout", "--no-signature"]
        else:
            command = ["diff-tree", "-p", "-M", self.base]
        await self.git.run(*command, "--binary", change.commit, into=path)
        return path

    async def files(self) -> dict[str, TreeEntry]:
        """Of the base, by path."""
        lines = (await self.git.text("ls-tree", "-r", "-z", self.base)).split("\0")[:-1]
        rows = (line.partition("\t") for line in lines)
        return {path: TreeEntry(*header.split()[::2]) for header, _, path in rows}

    async def read(self, blob: str, limit: int) -> bytes | None:
        """None if it is larger than the limit, or no file, as a submodule is not."""
        _, kind, *size = (await self.git.text("cat-file", "--batch-check", stdin=blob.encode())).split()
        if kind != "blob" or int(size[0]) > limit:
            return None
        return await self.git.run("cat-file", "blob", blob)

    async def write(self, content: bytes) -> str:
        return await self.git.text("hash-object", "-w", "--stdin", stdin=content)

    async def overlay(self, tree: str, entries: Mapping[str, TreeEntry | None]) -> str:
        """The tree with these entries in it, in place of whatever is in their way. None removes a path."""
        git = dataclasses.replace(self.git, environment={"GIT_INDEX_FILE": "overlay-index"})
        gone = TreeEntry("0", "0" * len(self.base))
        rows = sorted(((entry or gone, path) for path, entry in entries.items()), key=lambda row: row[0].mode)
        listing = "".join(f"{entry.mode} {entry.object}\t{path}\0" for entry, path in rows)
        await git.run("read-tree", tree)
        await git.run("update-index", "-z", "--add", "--replace", "--index-info", stdin=os.fsencode(listing))
        return await git.text("write-tree")

    async def count_lines(self, path: str, change: Change | None = None) -> int | None:
        """Of a file in the change, or else the base: 0 for a folder, and None if nothing is there."""
        listing = await self.git.text("ls-tree", "-z", change.commit if change else self.base, "--", path)
        if not listing:
            return None
        _, kind, name = listing.partition("\t")[0].split()
        if kind != "blob":
            return 0
        content = await self.git.run("cat-file", "blob", name)
        return content.count(b"\n") + (bool(content) and not content.endswith(b"\n"))

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    async def _change(self, commit: str, tree: str) -> Change | None:
        paths = await self._changed_paths(tree)
        if not paths:
            return None
        await self._refuse_oversize(paths)
        counts = await self.git.text("diff-tree", "-r", "--shortstat", "-M", self.base, commit)
        insertions, deletions = (re.search(rf"(\d+) {word}", counts) for word in ("insertion", "deletion"))
        prefix = self.folder / "change"
        pack = await self._unsynced.text(
            "pack-objects", "-q", "--revs", str(prefix), stdin=f"{commit}\n^{self.base}\n".encode()
        )
        return Change(
            commit=commit,
            tree=tree,
            paths=paths,
            insertions=int(insertions[1]) if insertions else 0,
            deletions=int(deletions[1]) if deletions else 0,
            pack=prefix.with_name(f"change-{pack}.pack"),
        )

    async def _changed_paths(self, tree: str) -> tuple[ChangedPath, ...]:
        fields = (await self.git.text("diff-tree", "-r", "-z", "--no-renames", self.base, tree)).split("\0")
        if len(fields) // 2 > PATH_LIMIT:
            raise GitError(f"it touches more than {PATH_LIMIT} files")
        return tuple(
            ChangedPath(path, *header.removeprefix(":").split()[:4])
            for header, path in zip(fields[0::2], fields[1::2], strict=False)
        )

    async def _refuse_oversize(self, paths: tuple[ChangedPath, ...]) -> None:
        names = "".join(f"{path.new_object}\n" for path in paths if path.new_mode not in (_ABSENT, GITLINK))
        sizes = await self.git.run("cat-file", "--batch-check=%(objectsize)", stdin=names.encode())
        if sum(int(size) for size in sizes.split()) > CONTENT_LIMIT:
            raise GitError(f"its files hold more than {format_size(CONTENT_LIMIT)}")
