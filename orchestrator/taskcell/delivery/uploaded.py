"""A repository that a client sent. The host cannot reach the original, so the client fetches the branch."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from taskcell.core.errors import BadInput
from taskcell.core.task import Base
from taskcell.core.text import one_line
from taskcell.delivery.git import Git, GitError
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.parcel import Notify, Parcel
from taskcell.delivery.reading import Contents
from taskcell.delivery.workbench import Workbench
from taskcell.proof import Delivery


class UploadedRepository:
    """`folder` is the opened upload, if this host has it."""

    def __init__(self, name: str, folder: Path | None) -> None:
        self._name = name
        self._folder = folder

    async def pin(self, ref: str | None) -> Base:
        # A branch comes before a tag of the same name, since a client names what it has checked out.
        for name in (f"refs/heads/{ref}", ref) if ref else (None,):
            with suppress(BadInput):
                return (await self._opened().pin(name)).model_copy(update={"repository": self._name})
        raise BadInput(
            f"The upload has no branch, tag or commit {one_line(ref or 'HEAD')!r}. "
            "Give a ref that `git bundle list-heads` shows."
        )

    async def read(self, commit: str, paths: Sequence[str], mirrors: Mirrors) -> Contents:
        return await self._opened().read(commit, paths, mirrors)

    async def fetch(self, workbench: Workbench) -> None:
        # An upload's name changes with each commit, and its first commit does not.
        first = await Git(self._here()).text("rev-list", "--max-parents=0", "--first-parent", workbench.base)
        await self._opened().fetch(workbench, mirror=f"upload:{first}")

    async def deliver(self, parcel: Parcel, workbench: Workbench, notify: Notify) -> Delivery:
        return handed_over(parcel)

    def _opened(self) -> LocalRepository:
        return LocalRepository(self._here())

    def _here(self) -> Path:
        if self._folder is None:
            raise GitError("the upload is not on this host")
        return self._folder


def handed_over(parcel: Parcel) -> Delivery:
    """The run's bundle holds the branch, and its seal tells the client to take it."""
    return Delivery(branch=parcel.branch)
