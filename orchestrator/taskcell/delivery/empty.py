"""The start of a sandbox that has no repository: one commit with nothing in it, the same everywhere."""

import hashlib
from collections.abc import Sequence

from taskcell.core.task import Base
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.parcel import DeliveryFailed, Notify, Parcel
from taskcell.delivery.reading import Contents
from taskcell.delivery.workbench import Workbench
from taskcell.proof import Delivery

_COMMIT = (
    b"tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904\n"
    b"author taskcell <taskcell@localhost> 0 +0000\n"
    b"committer taskcell <taskcell@localhost> 0 +0000\n\nStart empty\n"
)
_NAME = hashlib.sha1(b"commit %d\0%b" % (len(_COMMIT), _COMMIT), usedforsecurity=False).hexdigest()


class EmptyRepository:
    async def pin(self, ref: str | None) -> Base:
        return Base(repository="", commit=_NAME)

    async def read(self, commit: str, paths: Sequence[str], mirrors: Mirrors) -> Contents:
        return {}

    async def fetch(self, workbench: Workbench) -> None:
        await workbench.create()
        git = workbench.git
        await git.run("hash-object", "-w", "-t", "tree", "--stdin")
        await git.run("hash-object", "-w", "-t", "commit", "--stdin", stdin=_COMMIT)
        await git.run("update-ref", "refs/taskcell/base", _NAME)
        await git.run("pack-objects", "-q", "--revs", "objects/pack/pack", stdin=f"{_NAME}\n".encode())
        workbench.base_packs = tuple(workbench.folder.glob("objects/pack/*.pack"))

    async def deliver(self, parcel: Parcel, workbench: Workbench, notify: Notify) -> Delivery:
        raise DeliveryFailed(
            "The sandbox started empty, so there is no repository to deliver to. "
            "Apply the bundle's change.patch in one with `git apply`."
        )
