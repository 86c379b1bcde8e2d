"""What this node has read of a run's log. Each entry is taken once, so a refresh costs only what is new."""

import asyncio
import time
from array import array
from collections import OrderedDict, defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Hashable, Sequence
from contextlib import aclosing, asynccontextmanager
from datetime import datetime
from typing import Annotated, cast

from fastapi import Depends, Request

from taskcell.core.errors import TaskcellError
from taskcell.core.events.base import Entry
from taskcell.core.events.model import ModelRequested
from taskcell.fleet.nodes.node import Node
from taskcell.fleet.operations.tasks import Tasks
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.views import RunView, State
from taskcell.proof.layout import Fault
from taskcell.proof.summary import Record
from taskcell_api.console.run.conversation import Part, belongs, parts_of
from taskcell_api.console.run.sealed import Sealed, open_sealed, stamp_of
from taskcell_api.server.backing import Backed

_RUNS = 16  # that a node keeps
_SAID = 120  # entries whose parts a reading keeps
_SUBJECTS = 64


class Reading:
    """Bounded views of the log, and eight bytes an entry to find the rest again."""

    def __init__(self, tasks: Tasks, bundles: Bundles, run: RunView) -> None:
        self.run = run
        self.record = Record()
        self.size = 0
        self.conversation = array("I")  # of seq
        self.subjects: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        self.whole = False  # it has all that there was to read
        self.trouble: str | None = None  # why it could read no further
        self.sealed: Sealed | None = None
        self.lock = asyncio.Lock()
        self._tasks = tasks
        self._bundles = bundles
        self._said: OrderedDict[int, list[Part]] = OrderedDict()
        self._last_request: object = None

    async def catch_up(self, seconds: float) -> None:
        deadline, self.whole, self.trouble = time.monotonic() + seconds, False, None
        try:
            async with self._batches(self.size) as batches:
                async for batch in batches:
                    for entry in batch:
                        self._take(entry)
                    if time.monotonic() > deadline:
                        return
        except TaskcellError as error:
            self.trouble = str(error)
        self.whole = True
        if self.sealed:
            self.record.network.settle(self.sealed.seal.denied)

    async def entries(self, wanted: Sequence[int]) -> list[Entry]:
        """Those of the rising numbers that can still be read."""
        found: list[Entry] = []
        batch: Sequence[Entry] = ()
        for seq in wanted:
            if not batch or seq > batch[-1].seq:
                batch = await self._batch_from(seq, wanted[-1] + 1)
            found += [entry for entry in batch if entry.seq == seq]
        return found

    async def said(self, wanted: Sequence[int]) -> list[Part]:
        """The parts of those entries, each cut short."""
        parts = {seq: self._said.get(seq, []) for seq in wanted}
        for entry in await self.entries([seq for seq in wanted if seq not in self._said]):
            parts[entry.seq] = self._said[entry.seq] = await parts_of(entry, self.blob)
        while len(self._said) > _SAID:
            self._said.popitem(last=False)
        return [part for each in parts.values() for part in each]

    async def blob(self, digest: str) -> bytes:
        return await self._tasks.blob(self.run, digest)

    async def _batch_from(self, start: int, stop: int) -> Sequence[Entry]:
        async with self._batches(start, stop) as batches:
            async for batch in batches:
                return batch
        return ()

    def _batches(
        self, start: int, stop: int | None = None
    ) -> aclosing[AsyncGenerator[Sequence[Entry], None]]:
        """A sealed log is read no further than `stop`, since it may be damaged there."""
        if self.run.state is State.FINISHED:
            batches = self._bundles.entries(self.run.id, start, stop)
        else:
            batches = self._tasks.entries_of(self.run.id, self.run.state, start, follow=False)
        return aclosing(cast(AsyncGenerator[Sequence[Entry], None], batches))

    def _take(self, entry: Entry) -> None:
        if entry.seq != self.size or not _is_time(entry.time):
            raise Fault(f"line {self.size + 1} of the log is damaged")
        self.record.take(entry)
        self.size += 1
        subject = entry.type.partition(".")[0]
        if subject in self.subjects or len(self.subjects) < _SUBJECTS:
            self.subjects[subject].append(entry.seq)
        if entry.type == ModelRequested.type:  # a retry says nothing new
            earlier, self._last_request = self._last_request, entry.data.get("conversation")
            if earlier == self._last_request:
                return
        if belongs(entry):
            self.conversation.append(entry.seq)


class Readings:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._kept: OrderedDict[str, tuple[Hashable, Reading]] = OrderedDict()

    @asynccontextmanager
    async def of(self, run: RunView, patience: float) -> AsyncIterator[Reading]:
        """As far as `patience` seconds take it. Nothing changes it while it is held."""
        ended = run.state is State.FINISHED
        # A sealed log is read anew: one that was sealed for a lost host may be shorter than it was live.
        stamp = await asyncio.to_thread(self._stamp, run) if ended else None
        known, reading = self._kept.pop(run.id, (None, None))
        if reading is None or known != stamp:
            reading = Reading(self._node.tasks, self._node.bundles, run)
        self._kept[run.id] = stamp, reading
        while len(self._kept) > _RUNS:
            self._kept.popitem(last=False)
        async with reading.lock:
            reading.run = run
            if ended and reading.size == 0:
                reading.sealed = await asyncio.to_thread(open_sealed, self._node.bundles, run.id)
            if not (ended and reading.whole) or reading.trouble:
                await reading.catch_up(patience)
            yield reading

    def _stamp(self, run: RunView) -> Hashable:
        try:
            return stamp_of(self._node.bundles.folder(run.id))
        except (TaskcellError, OSError):  # reading it will say why
            return ()


async def _readings_of(request: Request, backing: Backed) -> Readings:
    if not hasattr(request.app.state, "readings"):
        request.app.state.readings = Readings(backing)
    readings: Readings = request.app.state.readings
    return readings


Read = Annotated[Readings, Depends(_readings_of)]


def _is_time(text: str) -> bool:
    try:
        return datetime.fromisoformat(text).tzinfo is not None
    except ValueError:
        return False
