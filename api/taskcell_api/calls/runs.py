"""What a task's runs leave behind: logs, blobs and bundles."""

import re
import tempfile
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path

from taskcell.core.errors import BadInput, NotFound
from taskcell.core.events.base import Entry
from taskcell.core.text import one_line
from taskcell.fleet.views import RunList, RunView
from taskcell_api.calls.binding import Calls, call, stream
from taskcell_api.calls.logs import LogReader
from taskcell_api.transport.connection import SLOW, C
from taskcell_api.transport.messages import Request, checked_run, path_of


class RunCalls(Calls[C]):
    """`run` is a run's whole id. Without it, a call means the task's latest run."""

    @call
    async def runs(self, task: str) -> Sequence[RunView]:
        """Oldest first. A task has more than one with `attempts`, or if a host was lost."""
        return await self._runs(task)

    @stream
    async def events(
        self, task: str, start: int = 0, follow: bool = False, *, run: str | None = None
    ) -> AsyncGenerator[Entry, None]:
        """The log from entry `start`, each entry once.

        `follow` goes on until the task has its result. If it is retried meanwhile, the next run's log comes
        too, and `seq` starts from 0 again. With `run`, it ends when that run does.
        """
        into_next_run = follow and run is None
        while True:
            async with aclosing(LogReader(self._connection, task, checked_run(run), start, follow)) as log:
                while isinstance(item := await log.read(), Entry):
                    yield item
            run, view = log.run, item
            self._connection.followed = view
            if not into_next_run or run in (None, view.run):
                return
            self._connection.notify(f"run {run} was lost, so task {view.id} starts again as run {view.run}")
            run, start = view.run, 0

    @call
    async def blob(self, task: str, digest: str, *, run: str | None = None) -> bytes:
        if not re.fullmatch(r"[0-9a-f]{64}", digest):
            raise BadInput(f"{one_line(digest, 70)!r} is not a blob's name, which is a SHA-256 in hex")
        path = f"{path_of(task)}/blobs/{digest}"
        try:
            return await self._connection.fetch(Request("GET", path, {"run": checked_run(run)}))
        except NotFound:
            # The task may have been retried since its log named the blob.
            for earlier in () if run else (await self._runs(task))[-2::-1]:
                with suppress(NotFound):
                    return await self._connection.fetch(Request("GET", path, {"run": earlier.id}))
            raise

    @call
    async def download_bundle(
        self, task: str, folder: Path, *, run: str | None = None, host: str | None = None
    ) -> None:
        """Unpack a finished run's bundle as `folder`. `host` is one of the run's `late` ones."""
        from taskcell.proof import unpack  # loads cryptography, which most commands can do without

        connection, carrier = self._connection, self._connection.carrier
        request = Request(
            "GET", f"{path_of(task)}/bundle", {"run": checked_run(run), "host": host}, silence=SLOW
        )

        async def once() -> None:
            with tempfile.TemporaryFile() as archive:
                async with await connection.open(request) as reply:
                    while part := await reply.part():
                        await carrier.offload(partial(archive.write, part))
                archive.seek(0)
                await carrier.offload(partial(unpack, archive, folder))

        await connection.persist(once)

    @call
    async def acceptance(self, task: str) -> bytes:
        """The signed statement, as a DSSE envelope."""
        return await self._connection.fetch(Request("GET", f"{path_of(task)}/acceptance"))

    async def _runs(self, task: str) -> Sequence[RunView]:
        return (await self._connection.ask(RunList, Request("GET", f"{path_of(task)}/runs"))).runs
