"""Reads the kernel's queues in short slices and rests between them, so the channel and task come first."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Protocol

from taskcell_guest.roots import SCRATCH
from taskcell_guest.seed import layers
from taskcell_guest.state import State
from taskcell_guest.wire.messages import Done, Tag, write_record
from taskcell_guest.wire.stream import Stream
from taskcell_guest.witness.batch import Batch
from taskcell_guest.witness.files import Files
from taskcell_guest.witness.messages import Subject, Watch
from taskcell_guest.witness.processes import Processes

_SLICE_SECONDS = 0.02
_REST = 4  # times the CPU that a slice took, which keeps the witness to a fifth of one
_IDLE_SECONDS = 0.25  # reading late lets the kernel merge a file's writes
_BATCH_SECONDS = 1.0
_BATCH_ROWS = 400
_FLUSH_SECONDS = 2.0  # within the time that the host waits


class _Source(Protocol):
    def fileno(self) -> int:
        """Readable when the kernel has events."""

    def step(self) -> bool:
        """Move a few events into the batch. False if no more are ready."""

    def check(self) -> None:
        """Ask the kernel what it has lost."""

    def mark_end(self) -> None: ...

    @property
    def caught_up(self) -> bool:
        """All that came before `mark_end` has been read."""

    def abandon(self) -> None:
        """Record what is unread as a gap."""

    def close(self) -> None: ...


async def watch(state: State, _: Watch, stream: Stream) -> Done:
    batch = Batch()
    with ExitStack() as stack:
        witness = _Witness(batch, stream, stack)
        witness.add("files", lambda: Files(SCRATCH, [*layers(SCRATCH), SCRATCH.with_name("root")], batch))
        witness.add("processes", lambda: Processes(state.platform, batch))
        await write_record(stream, Tag.STARTED, b"")
        await witness.follow()
        await witness.flush()
    return Done()


class _Witness:
    def __init__(self, batch: Batch, stream: Stream, stack: ExitStack) -> None:
        self._batch = batch
        self._stream = stream
        self._stack = stack
        self._sources: dict[Subject, _Source] = {}

    def add(self, subject: Subject, start: Callable[[], _Source]) -> None:
        try:
            self._sources[subject] = self._stack.enter_context(closing(start()))
        except OSError as error:
            self._batch.lost(subject, "unavailable", None, error.strerror or str(error))

    async def follow(self) -> None:
        """Until the host's EOF. While the host is slow to read, events wait in the kernel."""
        ended = asyncio.create_task(self._stream.read())
        try:
            while not ended.done():
                if not self._batch:
                    await self._until_events(ended)
                await self._until_quiet(ended)
            ended.result()
        finally:
            ended.cancel()

    async def _until_events(self, ended: asyncio.Task[bytes]) -> None:
        """With no timer, so that an idle guest costs its host nothing."""
        loop = asyncio.get_running_loop()
        readable: asyncio.Future[None] = loop.create_future()
        with ExitStack() as undo:
            for source in self._sources.values():
                loop.add_reader(source.fileno(), readable.cancel)
                undo.callback(loop.remove_reader, source.fileno())
            await asyncio.wait((readable, ended), return_when=asyncio.FIRST_COMPLETED)

    async def _until_quiet(self, ended: asyncio.Task[bytes]) -> None:
        """Returns once a batch has been sent with nothing behind it."""
        due, rest = time.monotonic() + _BATCH_SECONDS, _IDLE_SECONDS
        while True:
            await asyncio.wait([ended], timeout=rest)
            if ended.done():
                return
            cpu = time.process_time()
            busy = self._slice()
            if overdue := time.monotonic() >= due:
                self._each(lambda source: source.check())
                due = time.monotonic() + _BATCH_SECONDS
            reports = self._batch.take() if overdue or len(self._batch) >= _BATCH_ROWS else []
            rest = (time.process_time() - cpu) * _REST
            await self._send(reports)
            if overdue and not busy:
                return
            rest = rest if busy else max(rest, _IDLE_SECONDS)

    async def flush(self) -> None:
        """Without resting, since the host is waiting."""
        deadline = time.monotonic() + _FLUSH_SECONDS
        self._each(lambda source: source.mark_end())
        while time.monotonic() < deadline and not all(source.caught_up for source in self._sources.values()):
            busy = self._slice()
            if len(self._batch) >= _BATCH_ROWS:
                await self._send(self._batch.take())
            await asyncio.sleep(0 if busy else 0.005)
        self._each(lambda source: None if source.caught_up else source.abandon())
        self._each(lambda source: source.check())
        await self._send(self._batch.take())

    def _slice(self) -> bool:
        """The sources take turns, so a flood in one hides nothing of the other. True if more is ready."""
        deadline = time.monotonic() + _SLICE_SECONDS
        ready = dict(self._sources)
        while ready and time.monotonic() < deadline and len(self._batch) < _BATCH_ROWS:
            for subject, source in list(ready.items()):
                more = False
                with self._guard(subject):
                    more = source.step()
                if not more:
                    del ready[subject]
        return bool(ready)

    def _each(self, action: Callable[[_Source], object]) -> None:
        for subject, source in list(self._sources.items()):
            with self._guard(subject):
                action(source)

    @contextmanager
    def _guard(self, subject: Subject) -> Iterator[None]:
        """A source that fails becomes a gap, and the other goes on."""
        try:
            yield
        except OSError as error:
            del self._sources[subject]
            self._batch.lost(subject, "interrupted", None, error.strerror or str(error))

    async def _send(self, reports: list[bytes]) -> None:
        for report in reports:
            await write_record(self._stream, Tag.STDOUT, report)
