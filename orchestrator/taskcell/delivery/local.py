"""A repository on this machine. Its work tree, index and checked-out branch are never touched."""

import dataclasses
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from taskcell.core.errors import BadInput
from taskcell.core.remote import Remote, is_url
from taskcell.core.task import Base
from taskcell.core.text import one_line
from taskcell.delivery.git import FRUGAL, Git, GitError
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.ownership import as_owner
from taskcell.delivery.parcel import BranchState, Notify, Parcel
from taskcell.delivery.parts.unchanged import unchanged_lfs
from taskcell.delivery.published import Statement
from taskcell.delivery.reading import Contents, read_files
from taskcell.delivery.workbench import Workbench
from taskcell.proof import Delivery


class LocalRepository:
    def __init__(self, path: Path) -> None:
        self._git = Git(path, prefix=as_owner(path))

    async def pin(self, ref: str | None) -> Base:
        """Raises `BadInput` if there is no such repository or commit."""
        root, bare = await self._root()
        commit = await self._commit(ref)
        dirty = [] if bare else await self._uncommitted()
        notices = (_left_out(dirty, commit),) if dirty else ()
        return Base(repository=root, commit=commit, branch=await self._branch(ref), notices=notices)

    async def read(self, commit: str, paths: Sequence[str], mirrors: Mirrors) -> Contents:
        return await read_files(self._git, commit, paths)

    async def fetch(self, workbench: Workbench, mirror: str | None = None) -> None:
        # Git hands none of its own settings on to the other end.
        frugal = [word for key, value in FRUGAL.items() for word in ("-c", f"{key}={value}")]
        upload_pack = shlex.join([*self._git.prefix, "git", *frugal, "upload-pack"])
        await workbench.fetch(
            str(self._git.folder),
            f"--upload-pack={upload_pack}",
            settings={"protocol.file.allow": "always"},
            mirror=mirror,
        )

    async def deliver(self, parcel: Parcel, workbench: Workbench, notify: Notify) -> Delivery:
        await self.publish(parcel.commit, parcel.statements)
        if not parcel.borrowed:
            await self.add_branch(parcel.branch, parcel.commit, workbench, parcel.onto)
        return Delivery(branch=parcel.branch)

    async def publish(self, commit: str, statements: Sequence[Statement]) -> None:
        for statement in statements:
            await self._git.run("update-ref", statement.kind.ref(commit), await statement.write(self._git))

    async def state_of(self, branch: str) -> BranchState:
        """Moving a branch that is checked out would make its work tree look like the reverse of the move."""
        found = await self._git.text(
            "for-each-ref", "--format=%(objectname) %(worktreepath)", f"refs/heads/{branch}"
        )
        tip, _, place = found.partition(" ")
        obstacle = f"{branch} is checked out in {one_line(place, 400)}. Switch to another branch there"
        return BranchState(tip or None, obstacle if place else None)

    async def add_branch(
        self, branch: str, commit: str, workbench: Workbench, onto: str | None = None
    ) -> None:
        """With the commit's objects. A branch that exists is moved only from `onto`."""
        ref, state = f"refs/heads/{branch}", await self.state_of(branch)
        if state.tip != commit:
            if onto and (state.tip != onto or state.obstacle):
                raise GitError(state.obstacle or f"{branch} was moved or deleted meanwhile")
            pack, wanted = workbench.folder / "parcel.pack", f"{commit}\n^{workbench.base}\n".encode()
            await workbench.git.run("pack-objects", "-q", "--revs", "--stdout", stdin=wanted, into=pack)
            await self._git.run("index-pack", "--stdin", "--strict", stdin=pack)
            await self._git.run("update-ref", "-m", "taskcell", ref, commit, onto or "")

    async def origin(self) -> Remote:
        """The URL as the config file spells it; no rewriting rule or helper there is used."""
        try:
            url = (await self._git.text("config", "--get-all", "remote.origin.url")).split("\n")[0]
        except GitError:
            url = ""
        if not is_url(url):
            raise BadInput(
                f"{self._git.folder} has no origin on a forge, so --deliver pr has nowhere to go. "
                "Add one with `git remote add origin URL`, or leave --deliver out for a local branch."
            )
        return Remote.parse(url)

    async def _root(self) -> tuple[str, bool]:
        path = self._git.folder
        if not os.path.isdir(path):
            raise BadInput(f"There is no folder {path}. Give --repo the path of a git repository.")
        try:
            try:
                return await self._git.text("rev-parse", "--show-toplevel"), False
            except GitError:
                if await self._git.text("rev-parse", "--is-bare-repository") != "true":
                    raise
            return await self._git.text("rev-parse", "--absolute-git-dir"), True
        except GitError as error:
            raise BadInput(
                f"{path} is not a git repository that taskcell can read ({error}). "
                "Give --repo another path, or run `git init` there and commit."
            ) from None

    async def _commit(self, ref: str | None) -> str:
        try:
            verify = ("rev-parse", "--verify", "-q", "--end-of-options")
            name = await self._git.text(*verify, ref) if ref else "HEAD"
            if not name.startswith("^"):
                return await self._git.text(*verify, f"{name}^{{commit}}")
        except GitError:
            pass
        if ref is None:
            raise BadInput(f"{self._git.folder} has no commit to start from. Commit your files first.")
        raise BadInput(
            f"{self._git.folder} has no branch, tag or commit {one_line(ref)!r}. "
            "Check --ref against `git branch --all`, or fetch it first."
        )

    async def _branch(self, ref: str | None) -> str | None:
        name = await self._git.text(
            "rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", ref or "HEAD"
        )
        return name.removeprefix("refs/heads/") if name.startswith("refs/heads/") else None

    async def _uncommitted(self) -> list[str]:
        # `git status` pipes changed files through the filters that the config names, so blank each one.
        keys = (await self._git.text("config", "--list", "--name-only", "-z")).split("\0")
        blanks = {key: "" for key in keys if key.startswith("filter.")}
        ignore_file = {name: os.environ[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in os.environ}
        git = dataclasses.replace(self._git, settings=blanks, environment=ignore_file)
        status = await git.run(
            "status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty", "-unormal"
        )
        records = [record for record in status.split(b"\0") if record]
        same = await unchanged_lfs(git, [record[3:] for record in records if record.startswith(b" M")])
        return [record[3:].decode(errors="replace") for record in records if record[3:] not in same]


def _left_out(paths: list[str], commit: str) -> str:
    named = ", ".join(one_line(path, 60) for path in paths[:5])
    more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
    return (
        f"Uncommitted changes are not part of this task: {named}{more}. "
        f"It starts from commit {commit[:12]}; commit them first if it needs them."
    )
