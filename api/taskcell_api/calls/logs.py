"""Reads one run's event stream, however often it breaks."""

from collections import deque
from contextlib import AsyncExitStack
from typing import Any

from taskcell.core.events.base import Entry
from taskcell_api.transport import sse
from taskcell_api.transport.connection import Connection, Reply
from taskcell_api.transport.messages import Request, error_of, parse, path_of
from taskcell_api.transport.patience import Interrupted
from taskcell_api.wire import Problem, TaskView


class LogReader:
    def __init__(
        self, connection: Connection[Any], task: str, run: str | None, start: int, follow: bool
    ) -> None:
        self.run = run
        self._connection = connection
        self._path = f"{path_of(task)}/events"
        self._start = start
        self._follow = follow
        self._patience = connection.patience()
        self._reply: Reply | None = None
        self._open = AsyncExitStack()
        self._decoder = sse.Decoder()
        self._messages: deque[sse.Message] = deque()

    async def read(self) -> Entry | TaskView:
        """The next entry. After the last comes the task, as it stands then."""
        while True:
            try:
                message = await self._message()
                if message.event == "problem":
                    raise error_of(parse(Problem, message.data).status, message.data)
            except Interrupted as error:
                await self.aclose()
                await self._connection.carrier.sleep(self._patience.pause_after(error))
                continue
            if message.event == "end":
                return parse(TaskView, message.data)
            entry = parse(Entry, message.data)
            self._start = entry.seq + 1
            self._patience.heard(progress=True)
            return entry

    async def aclose(self) -> None:
        self._reply, self._decoder = None, sse.Decoder()
        self._messages.clear()
        await self._open.aclose()

    async def _message(self) -> sse.Message:
        if self._reply is None:
            request = Request(
                "GET", self._path, {"start": self._start, "follow": int(self._follow), "run": self.run}
            )
            self._reply = await self._open.enter_async_context(await self._connection.open(request))
            self.run = self._reply.headers.get("Taskcell-Run")  # a position means nothing in another run
        while not self._messages:
            if not (part := await self._reply.part()):
                raise Interrupted("the server ended the event stream early; try again")
            if part.startswith(sse.KEEP_ALIVE):
                self._patience.heard(progress=False)
            self._messages.extend(self._decoder.feed(part))
        return self._messages.popleft()
