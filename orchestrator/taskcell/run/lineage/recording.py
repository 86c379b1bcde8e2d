"""Stands where the provider stood, and answers each model call from an earlier run's log."""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass
from functools import reduce

import httpx

from taskcell.core.events.lineage import ReplayDiverged
from taskcell.core.events.model import Link, ModelFailed, ModelRequested, ModelResponded
from taskcell.core.text import one_line
from taskcell.gateway.canned import error_body
from taskcell.run.lineage.likeness import Message, first_difference
from taskcell.run.sealed import SealedRun

_ENTRIES = frozenset(kind.type for kind in (ModelRequested, ModelResponded, ModelFailed))
_FINAL_REFUSALS = (400, 413)  # which an agent acts on, as by shortening its conversation


@dataclass(frozen=True)
class _Prints:
    """Of a conversation."""

    whole: bytes = b""
    replies: bytes = b""  # the model's side, which a replay keeps even after it has diverged

    def after(self, message: Message) -> "_Prints":
        digest = message.digest
        return _Prints(
            hashlib.sha256(self.whole + digest).digest(),
            hashlib.sha256(self.replies + digest).digest() if message.role == "assistant" else self.replies,
        )


@dataclass
class _Call:
    number: int
    conversation: str  # blob
    prints: _Prints
    status: int = 400
    answer: str | None = None  # blob; None if the run never got one


class Recording(httpx.AsyncBaseTransport):
    """Subagents call in any order, so a call is found by its conversation, and failing that by its place.

    The constructor blocks.
    """

    def __init__(self, run: SealedRun, diverged: Callable[[ReplayDiverged], Awaitable[None]]) -> None:
        self.url = f"replay://{run.verdict.run}"  # for the log
        self.served = 0
        self.ran_out = False  # the agent asked for an answer that the run did not get
        self._run = run
        self._diverged = diverged
        self._links: dict[str | None, _Prints] = {None: _Prints()}
        self._left: dict[int, _Call] = {}
        for event in run.events(_ENTRIES):
            match event:
                case ModelRequested(call=number, conversation=link):
                    self._left[number] = _Call(number, link, self._prints_of(link))
                case ModelResponded(call=number, stream=stream):
                    self._left[number].status, self._left[number].answer = 200, stream
                case ModelFailed(call=number, status=int(status)) if status in _FINAL_REFUSALS:
                    self._left[number].status, self._left[number].answer = status, event.received
        self.calls = len(self._left)

    @property
    def unasked(self) -> list[int]:
        """The calls whose answers have not been served."""
        return [call.number for call in self._left.values() if call.answer]

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        messages, prints = await asyncio.to_thread(_read, request.content)
        calls = self._left.values()
        call = next((each for each in calls if each.prints.whole == prints.whole), None)
        call = call or next((each for each in calls if each.prints.replies == prints.replies), None)
        if call := call or next(iter(calls), None):
            del self._left[call.number]
            if call.prints != prints:
                await self._report(call, messages)
        if call is None or call.answer is None:
            self.ran_out = True
            return httpx.Response(400, content=error_body("invalid_request_error", "the recording ends here"))
        self.served += 1
        return httpx.Response(call.status, content=await asyncio.to_thread(self._run.blob, call.answer))

    async def _report(self, call: _Call, replayed: list[Message]) -> None:
        def recorded() -> list[Message]:
            return [self._message(link) for _, link in self._chain(call.conversation, ())]

        if found := await asyncio.to_thread(lambda: first_difference(recorded(), replayed)):
            where = f"before model call {call.number}, {one_line(found.where, 300)}"
            await self._diverged(
                ReplayDiverged(where=where, call=call.number, tool=found.tool, diff=found.diff)
            )

    def _prints_of(self, conversation: str) -> _Prints:
        """Reads each link once, however many calls share it."""
        for digest, link in self._chain(conversation, self._links):
            self._links[digest] = self._links[link.previous].after(self._message(link))
        return self._links[conversation]

    def _chain(self, digest: str | None, known: Container[str | None]) -> list[tuple[str, Link]]:
        """Oldest first."""
        links = []
        while digest is not None and digest not in known:
            links.append((digest, link := Link.model_validate_json(self._run.blob(digest))))
            digest = link.previous
        return links[::-1]

    def _message(self, link: Link) -> Message:
        try:
            return Message.of(json.loads(self._run.blob(link.message)))
        except ValueError:  # redaction has cut into its syntax
            return Message.of(None)


def _read(body: bytes) -> tuple[list[Message], _Prints]:
    messages = list(map(Message.of, json.loads(body)["messages"]))
    return messages, reduce(_Prints.after, messages, _Prints())
