"""Logs what a guest's witness reports. The witness may lie, flood or stall: only a log failure is fatal."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from taskcell.core.errors import LogUnavailable, VmFailure
from taskcell.core.events.witness import FilesChanged, GuestGap, HostCause, HostGap, ProcessesStarted, Subject
from taskcell.core.journal import Journal
from taskcell.core.units import KIB, MIB, format_size
from taskcell.run.guests.witness_reports import Testimony, parse_report
from taskcell.vm.channel import Stream
from taskcell.vm.guest import Guest
from taskcell.vm.replies import breach, next_record
from taskcell_guest.wire.messages import Tag
from taskcell_guest.witness.messages import Watch

WAIT_SECONDS = 4.0  # the longest that a run waits for the witness to start, and again for it to finish
_PAUSE_SECONDS = 0.02  # after each report, so that a flood backs up in the guest
_LEAST_CHARGE = KIB  # so that the quota bounds the number of entries too
_SUBJECTS: tuple[Subject, ...] = ("processes", "files")


class Quota:
    """The bytes of log that one run's witnesses may fill. Each kind has its own, and crowds out no other."""

    def __init__(self, each: int = 8 * MIB) -> None:
        self.each = each
        self._spent: Counter[str] = Counter()

    def admit(self, event: Testimony) -> bool:
        """Once a kind has been refused it stays so, which gives its gap one beginning."""
        self._spent[event.type] += max(len(event.model_dump_json().encode()), _LEAST_CHARGE)
        return self._spent[event.type] <= self.each


@asynccontextmanager
async def witnessing(guest: Guest, journal: Journal, vm: str, quota: Quota) -> AsyncIterator[None]:
    """Watches an activated guest. Leaving flushes what is pending. `LogUnavailable` interrupts the body."""
    hearing = _Hearing(journal, vm, quota)
    listening = asyncio.create_task(hearing.listen(guest))
    try:
        await hearing.begin()
        async with _interrupted_by(listening):
            yield
    except (asyncio.CancelledError, LogUnavailable):
        listening.cancel()
        raise
    finally:
        await hearing.finish(listening)


@asynccontextmanager
async def _interrupted_by(task: asyncio.Task[None]) -> AsyncIterator[None]:
    """If the task fails, its error takes the place of the body."""
    inside = True

    def interrupt(_: object) -> None:
        if inside and not task.cancelled() and task.exception():
            scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            task.add_done_callback(interrupt)
            yield
    except TimeoutError:
        if scope.expired():
            task.result()
        raise
    finally:
        inside = False


class _Hearing:
    def __init__(self, journal: Journal, vm: str, quota: Quota) -> None:
        self._journal = journal
        self._vm = vm
        self._quota = quota
        self._stream: Stream | None = None
        self._answered = asyncio.Event()
        self._finishing = False
        self._refused: dict[tuple[Subject, str], int] = {}  # events past the quota, by what they were

    async def listen(self, guest: Guest) -> None:
        try:
            with closing(guest.open(Watch())) as self._stream:
                await next_record(self._stream, Tag.STARTED)
                self._answered.set()
                while True:
                    tag, body = await next_record(self._stream, Tag.STDOUT, Tag.RESULT)
                    if tag is Tag.RESULT:
                        break
                    for event in parse_report(body, self._vm):
                        await self._keep(event)
                    await asyncio.sleep(_PAUSE_SECONDS)
            if not self._finishing:
                raise breach("its witness stopped unasked")
        except VmFailure as failure:
            await self._cut("broken", str(failure))
        finally:
            self._answered.set()

    async def begin(self) -> None:
        try:
            await asyncio.wait_for(self._answered.wait(), WAIT_SECONDS)
        except TimeoutError:
            await self._cut("stalled", "The witness was late to start, and the run went on without it.")

    async def finish(self, listening: asyncio.Task[None]) -> None:
        self._finishing = True
        try:
            if self._stream:
                self._stream.write_eof()
            await asyncio.wait([listening], timeout=WAIT_SECONDS)
        finally:
            listening.cancel()
        await asyncio.wait([listening])
        if listening.cancelled():
            await self._cut("stalled", "The witness had not finished when the run moved on.")
        else:
            listening.result()
        for (subject, what), count in self._refused.items():
            await self._gap(subject, "quota", count, f"That many {what} came after the quota was spent.")

    async def _keep(self, event: Testimony) -> None:
        if self._quota.admit(event):
            await self._journal.append(event)
            return
        subject, what, count = _tally(event)
        first = (subject, what) not in self._refused
        self._refused[subject, what] = self._refused.get((subject, what), 0) + count
        if first:  # said at once, since the count is lost if the host dies
            limit = format_size(self._quota.each)
            await self._gap(subject, "quota", None, f"The run has logged its {limit} of {what}.")

    async def _cut(self, cause: HostCause, detail: str) -> None:
        for subject in _SUBJECTS:
            await self._gap(subject, cause, None, detail)

    async def _gap(self, subject: Subject, cause: HostCause, count: int | None, detail: str) -> None:
        await self._journal.append(
            HostGap(vm=self._vm, subject=subject, cause=cause, count=count, detail=detail)
        )


def _tally(event: Testimony) -> tuple[Subject, str, int]:
    match event:
        case ProcessesStarted():
            return "processes", "process starts", len(event.processes)
        case FilesChanged():
            return "files", "file changes", len(event.files)
        case GuestGap():
            return event.subject, "gaps", 1
