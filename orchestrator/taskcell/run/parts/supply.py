"""The parts of each commit that a run checks out."""

import asyncio
import posixpath
from collections.abc import Collection, Mapping
from functools import cached_property, partial
from pathlib import Path
from weakref import WeakKeyDictionary

from taskcell.core.actions import ConnectAction
from taskcell.core.events.lifecycle import Notice
from taskcell.core.events.parts import PartsGathered, PartsRequested
from taskcell.core.home import Home
from taskcell.core.journal import Journal
from taskcell.core.remote import Remote, is_url
from taskcell.core.units import MIB
from taskcell.delivery.access import Access
from taskcell.delivery.parcel import Parcel
from taskcell.delivery.parts.declared import ATTRIBUTES
from taskcell.delivery.parts.errors import Unavailable
from taskcell.delivery.parts.gathering import Gatherer
from taskcell.delivery.parts.handover import ARCHIVE, hand_over
from taskcell.delivery.parts.inventory import TOP, Inventory
from taskcell.delivery.parts.reach import Reach
from taskcell.delivery.parts.sources import Sources
from taskcell.delivery.parts.store import Pointer
from taskcell.delivery.workbench import GITLINK, Change, Workbench
from taskcell.policy.globs import PathPatterns
from taskcell.proof import BundleWriter
from taskcell.run.guests.workspace import unusable_change
from taskcell.run.order import Order
from taskcell.run.oversight.switch import Switch
from taskcell.run.parts.script import PartsScript
from taskcell.vm.guest import Guest

EDITS = "submodules.patch"  # in a bundle

_DISK_SHARE = 4  # a guest holds each part twice, and needs room to work


async def hand_over_content(home: Home, order: Order, parcel: Parcel, workbench: Workbench) -> None:
    """Before the branch, which must never point at content that is not there. Raises `GitError`."""
    to = _forge_of(order) or Path(order.base.repository)
    await hand_over(home.bundle(order.run), workbench.git, parcel.commit, parcel.branch, to)


def _forge_of(order: Order) -> Access | None:
    base = order.base
    if not is_url(base.repository):
        return None
    return Access.of(Remote.parse(base.repository), base.forge, order.credentials, order.environment)


class Supply:
    """`gather` comes first. A repository with neither submodules nor LFS costs its guests nothing."""

    def __init__(
        self, order: Order, journal: Journal, bundle: BundleWriter, workbench: Workbench, switch: Switch
    ) -> None:
        self.base = Inventory()
        self._order = order
        self._journal = journal
        self._bundle = bundle
        self._workbench = workbench
        self._switch = switch
        self._changes: dict[str, Inventory] = {}
        self._sent: WeakKeyDictionary[Guest, Inventory] = WeakKeyDictionary()
        self._kept: set[Pointer] = set()

    @cached_property
    def gatherer(self) -> Gatherer:
        order = self._order
        reach = Reach(
            _forge_of(order),
            order.environment,
            order.base.within,
            lambda to: self._switch.decide(ConnectAction(host=to.host, port=to.port, phase="setup")),
            lambda url: self._journal.append(PartsRequested(url=url[:1000])),
        )
        sources = partial(Sources.of, order.base, order.upload)
        return Gatherer(self._workbench, sources, reach, order.policy.limits.disk // _DISK_SHARE)

    async def gather(self) -> None:
        """Once the workbench has the base."""
        if not self._order.base.repository:
            return
        self.base = await self.gatherer.base()
        await self._log(self._workbench.base, self.base, self.gatherer.content.downloaded)

    async def of(self, change: Change | None) -> Inventory:
        if change is None or (self.base.is_empty and not _may_add_parts(change)):
            return self.base
        if change.commit not in self._changes:
            movable = PathPatterns.allowing(self._order.spec.may_change)
            before = self.gatherer.content.downloaded
            self._changes[change.commit] = parts = await self.gatherer.change(change.commit, movable)
            if parts != self.base:
                await self._log(change.commit, parts, self.gatherer.content.downloaded - before)
        return self._changes[change.commit]

    async def adopt(self, bundle: Path) -> None:
        """Before any use of the change in another run's verified bundle."""
        if (bundle / ARCHIVE).is_file():
            await self._receive(bundle / ARCHIVE)
            await self.keep(self.gatherer.content.received)
        if (bundle / EDITS).is_file() and (bundle / EDITS).stat().st_size:
            message = f"The earlier run's edits inside submodules are left behind, in its bundle's {EDITS}."
            await self._journal.append(Notice(message=message))

    async def send(self, guest: Guest, change: Change | None) -> None:
        """To a guest that has just checked out the change, or else the base."""
        self._sent[guest] = parts = await self.of(change)
        if parts.submodules or parts.lfs:
            store = self.gatherer.content.store
            await self.script(guest).receive(parts, store, self._workbench.object_format)

    def sent_to(self, guest: Guest) -> Inventory:
        return self._sent[guest]

    async def mark(self, guest: Guest) -> None:
        if self._sent[guest].submodules:
            await self.script(guest).mark()

    async def take_content(self, guest: Guest, pointers: Collection[Pointer]) -> None:
        """Whatever the guest has of the content that the host lacks."""
        if wanted := sorted({pointer for pointer in pointers if not self.gatherer.content.has(pointer)}):
            archive = self._workbench.folder / "guest-lfs.tar"
            await self.script(guest).save_content(wanted, archive)
            await self._receive(archive)
            archive.unlink()

    async def new_content(self, change: Change) -> dict[str, Pointer]:
        """By path, what its own repository's LFS server or store may lack."""
        known, files = set(self.base.lfs.get(TOP, {}).values()), (await self.of(change)).lfs.get(TOP, {})
        return {path: pointer for path, pointer in files.items() if pointer not in known}

    def files(self, pointers: Mapping[str, Pointer]) -> dict[str, Path]:
        return {path: self.gatherer.content.store.path(pointer) for path, pointer in pointers.items()}

    async def keep(self, pointers: Collection[Pointer]) -> None:
        """Earlier turns' content stays, for a fork."""
        if not self._kept.issuperset(pointers):
            self._kept.update(pointers)
            archive = self._workbench.folder / ARCHIVE
            await asyncio.to_thread(self.gatherer.content.store.pack, self._kept, archive)
            await self._bundle.add(ARCHIVE, archive)

    async def count_lines(self, path: str, change: Change | None = None) -> int | None:
        """Of a file as a guest has it in the change, or else the base: 0 for a folder, None for nothing."""
        top, bench, parts = TOP, self._workbench, await self.of(change)
        for each in parts.submodules:
            if each.bench and path.startswith(f"{each.path}/"):
                top, bench = each.path, each.bench
        path = path.removeprefix(f"{top}/")
        if pointer := parts.lfs.get(top, {}).get(path):
            return await asyncio.to_thread(_count_lines, self.gatherer.content.store.path(pointer))
        return await bench.count_lines(path, change if top == TOP else None)

    def script(self, guest: Guest) -> PartsScript:
        return PartsScript(guest, self._order.policy.user)

    async def _receive(self, archive: Path) -> None:
        try:
            await self.gatherer.content.receive(archive)
        except Unavailable as why:
            raise unusable_change(str(why)) from None

    async def _log(self, commit: str, parts: Inventory, downloaded: int) -> None:
        if not parts.is_empty:
            gathered = PartsGathered(
                commit=commit,
                submodules=sum(each.bench is not None for each in parts.submodules),
                lfs_files=sum(map(len, parts.lfs.values())),
                lfs_downloaded=downloaded,
                missing=len(parts.gaps),
            )
            await self._journal.append(gathered)


def _count_lines(path: Path) -> int:
    count, last = 0, b"\n"
    with path.open("rb") as file:
        while piece := file.read(MIB):
            count, last = count + piece.count(b"\n"), piece[-1:]
    return count + (last != b"\n")


def _may_add_parts(change: Change) -> bool:
    return any(
        path.new_mode == GITLINK or posixpath.basename(path.path) == ATTRIBUTES for path in change.paths
    )
