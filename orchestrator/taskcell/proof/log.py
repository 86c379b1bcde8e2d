"""A run's log: an append returns only once its entry is on the disk.

Entries that arrive while one batch is being synced form the next batch, so many writers share each
fsync. Batches are driven by callbacks, not by the tasks that append: cancelling one of those leaves
its entry either wholly in the log or wholly out of it. After one failed write the log refuses all
others, because the kernel may report the next fsync as good although data was lost.

A small blob waits for no disk: it joins the next batch, and is made durable ahead of that batch's lines.
So an entry costs its writer one wait and two fsyncs, however many blobs it names.

Every few seconds, beside the appends and never in their way, the `checkpoint` file is signed anew. It
covers only entries that are durable, and a log that no longer matches it is never reopened, so no two
checkpoints of a log disagree.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

from taskcell.core.errors import LogUnavailable
from taskcell.core.events.base import Event
from taskcell.core.units import MIB, format_size
from taskcell.proof.blobstore import MAX_SPOOLED
from taskcell.proof.checkpoint import ORIGIN, Checkpoint
from taskcell.proof.encoding import encode_json
from taskcell.proof.entries import MAX_INLINE, encode_line, spilled_data
from taskcell.proof.files import write_durably
from taskcell.proof.keys import Signer
from taskcell.proof.layout import CHECKPOINT, MAX_BLOBS, MAX_DATA, Fault
from taskcell.proof.logfile import LogFile

CHECKPOINT_DELAY = 3.0  # seconds from an entry to the stored checkpoint that covers it

_MAX_WAITING = 4 * MIB  # of small blobs; past it their writers wait for the disk

# All logs share these, so an idle one has no thread. They are not the loop's, whose slow work must never
# delay a decision, and they are two so that upkeep does not either.
_WRITES = ThreadPoolExecutor(32, "log")
_UPKEEP = ThreadPoolExecutor(4, "log-upkeep")

_T = TypeVar("_T")

logger = logging.getLogger(__name__)


class Log:
    """A `Journal`. Use it from one event loop."""

    def __init__(self, file: LogFile, origin: str, signer: Signer) -> None:
        self.folder = file.folder
        self.origin = origin
        self.size = file.tree.size  # durable entries
        self.failure: str | None = None
        self._root = file.tree.root
        self._file = file
        self._signer = signer
        self._next_seq = self.size
        self._waiting: list[bytes] = []
        self._waiting_blobs: dict[str, bytes] = {}
        self._waiting_bytes = 0  # of those blobs
        self._committing = False
        self._advanced = asyncio.Event()
        self._closing: asyncio.Task[None] | None = None
        self._signing: asyncio.Task[None] | None = None
        self._jobs: set[asyncio.Future[Any]] = set()  # in threads, beside the batches

    @classmethod
    async def create(cls, folder: Path, origin: str, signer: Signer) -> "Log":
        return await cls._open(folder, origin, signer, fresh=True)

    @classmethod
    async def reopen(cls, folder: Path, origin: str, signer: Signer) -> "Log":
        """Go on after a crash, from the last whole entry, or from nothing if no log was made."""
        return await cls._open(folder, origin, signer, fresh=False)

    @classmethod
    async def _open(cls, folder: Path, origin: str, signer: Signer, *, fresh: bool) -> "Log":
        if not ORIGIN.fullmatch(origin):
            raise ValueError(f"{origin!r} cannot be an origin: it is empty, or has a space or a plus")
        try:
            file = await asyncio.to_thread(LogFile, folder, signer.public_key, fresh=fresh)
        except (OSError, Fault) as error:
            raise LogUnavailable(f"cannot open the log in {folder}: {error}; check that disk") from error
        return cls(file, origin, signer)

    @property
    def closed(self) -> bool:
        """No entry will ever be added."""
        return not self._committing and (self.failure is not None or self._closing is not None)

    async def append(self, event: Event) -> int:
        data = encode_json(event)
        if len(data) > MAX_DATA:
            raise LogUnavailable(f"a {event.type} entry is over the log's limit of {format_size(MAX_DATA)}")
        if len(data) > MAX_INLINE:
            data = spilled_data(await self.put_blob(data))
        self._require_open()
        seq = self._next_seq
        self._waiting.append(encode_line(seq, event, data))
        self._next_seq += 1
        self._commit_soon()
        await self._settle(seq + 1)
        if self.size <= seq:
            raise LogUnavailable(str(self.failure))
        return seq

    async def put_blob(self, content: bytes) -> str:
        while self._waiting_bytes > _MAX_WAITING and self._committing:
            await self._advanced.wait()
        self._require_open()
        known = self._file.blobs.names
        if len(known) >= MAX_BLOBS:
            raise LogUnavailable(f"the run has reached the limit of {MAX_BLOBS} blobs; split the task")
        if len(content) > MAX_SPOOLED:
            try:
                return await self._beside(_WRITES, self._file.blobs.store, content)
            except OSError as error:
                raise self._fail(error) from error
        if (digest := sha256(content).hexdigest()) not in known:
            known.add(digest)
            self._waiting_blobs[digest] = content
            self._waiting_bytes += len(content)
            self._commit_soon()
        return digest

    async def checkpoint(self) -> Checkpoint:
        """Covers every append made so far. A failed log still signs the entries that it made durable."""
        await self._settle(self._next_seq)
        return Checkpoint.sign(self.origin, self.size, self._root, self._signer)

    async def wait_beyond(self, size: int) -> None:
        """Returns when there are more than `size` entries, or when the log is `closed`."""
        while self.size <= size and not self.closed:
            await self._advanced.wait()

    async def close(self) -> None:
        """Finishes the writes that have begun. Calling it again is harmless."""
        if self._closing is None:
            self._closing = asyncio.create_task(self._close())
            self._wake()
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        while self._committing:
            await self._advanced.wait()
        if self._signing:
            self._signing.cancel()
        # This waits for a checkpoint that is being stored, which must not land on top of the seal's.
        await asyncio.gather(*self._jobs, return_exceptions=True)
        try:
            await self._beside(_WRITES, self._file.close)
        except OSError as error:
            raise self._fail(error) from error

    async def _beside(self, threads: ThreadPoolExecutor, call: Callable[..., _T], *arguments: object) -> _T:
        """A thread cannot be cancelled, so its job is remembered until it has really ended."""
        job = asyncio.get_running_loop().run_in_executor(threads, call, *arguments)
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        return await asyncio.shield(job)

    async def _settle(self, size: int) -> None:
        """Wait until the log has that size, or never will."""
        while self.size < size and self._committing:
            await self._advanced.wait()

    def _commit_soon(self) -> None:
        if not self._committing:
            self._committing = True
            # Not at once: the other writers that the last batch woke should get into this one.
            asyncio.get_running_loop().call_soon(self._commit)

    def _commit(self) -> None:
        blobs, leaves = self._waiting_blobs, self._waiting
        self._waiting_blobs, self._waiting, self._waiting_bytes = {}, [], 0
        if (blobs or leaves) and self.failure is None:
            job = asyncio.get_running_loop().run_in_executor(_WRITES, self._file.commit, blobs, leaves)
            job.add_done_callback(self._committed)
        else:
            self._committing = False
            self._wake()

    def _committed(self, job: asyncio.Future[tuple[int, bytes]]) -> None:
        if error := job.exception():
            self._fail(error)
        else:
            self.size, self._root = job.result()
            self._signing = self._signing or asyncio.create_task(self._sign_until_covered())
            self._wake()
        asyncio.get_running_loop().call_soon(self._commit)

    async def _sign_until_covered(self) -> None:
        covered = 0
        while covered < self.size:
            await asyncio.sleep(CHECKPOINT_DELAY)
            covered = self.size
            await self._beside(_UPKEEP, self._store_checkpoint, covered, self._root)
            try:
                await self._beside(_UPKEEP, self._file.blobs.flush)
            except OSError as error:
                self._fail(error)
        self._signing = None

    def _store_checkpoint(self, size: int, root: bytes) -> None:
        note = Checkpoint.sign(self.origin, size, root, self._signer).note
        try:
            write_durably(self.folder / CHECKPOINT, note.encode())
        except OSError as error:  # no entry is lost, and the next checkpoint covers these too
            logger.warning("could not store a checkpoint of %s: %s", self.origin, error.strerror)

    def _require_open(self) -> None:
        if self.failure is not None or self._closing is not None:
            raise LogUnavailable(self.failure or "the run has ended and its log is closed")

    def _fail(self, error: BaseException) -> LogUnavailable:
        cause = error.strerror if isinstance(error, OSError) else repr(error)
        self.failure = self.failure or (
            f"the host could not write the run's log ({cause}); free or repair its disk, and submit again"
        )
        self._wake()
        return LogUnavailable(self.failure)

    def _wake(self) -> None:
        self._advanced.set()
        self._advanced.clear()
