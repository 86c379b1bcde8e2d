"""The start of a sandbox that has no repository: one commit with nothing in it, the same everywhere."""

import dataclasses
import hashlib
import struct
import zlib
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
EMPTY_COMMIT = hashlib.sha1(b"commit %d\0%b" % (len(_COMMIT), _COMMIT), usedforsecurity=False).hexdigest()

_indexed: dict[str, bytes] = {}  # the files that git made of the pack, which spare later sandboxes a process


def _pack() -> bytes:
    """The commit and its empty tree, as gitformat-pack(5) has them. Each starts with its type and size."""
    commit = bytes([0x80 | 1 << 4 | len(_COMMIT) & 0xF, len(_COMMIT) >> 4]) + zlib.compress(_COMMIT)
    tree = bytes([2 << 4]) + zlib.compress(b"")
    body = struct.pack(">4sII", b"PACK", 2, 2) + commit + tree
    return body + hashlib.sha1(body, usedforsecurity=False).digest()


class EmptyRepository:
    async def pin(self, ref: str | None) -> Base:
        return Base(repository="", commit=EMPTY_COMMIT)

    async def read(self, commit: str, paths: Sequence[str], mirrors: Mirrors) -> Contents:
        return {}

    async def fetch(self, workbench: Workbench) -> None:
        workbench.create()
        packs = workbench.folder / "objects/pack"
        if not _indexed:
            git = dataclasses.replace(workbench.git, settings={"core.fsync": "none"})
            await git.run("index-pack", "--stdin", stdin=_pack())
            _indexed.update({path.name: path.read_bytes() for path in packs.iterdir()})
        else:
            for name, content in _indexed.items():
                (packs / name).write_bytes(content)
        workbench.base_packs = tuple(packs.glob("*.pack"))

    async def deliver(self, parcel: Parcel, workbench: Workbench, notify: Notify) -> Delivery:
        raise DeliveryFailed(
            "The sandbox started empty, so there is no repository to deliver to. "
            "Apply the bundle's change.patch in one with `git apply`."
        )
