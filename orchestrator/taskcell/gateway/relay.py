"""One attempt at a model call: the provider's stream, passed to the guest event by event."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress

import httpx

from taskcell.core.providers import Wire
from taskcell.core.text import one_line
from taskcell.core.units import KIB, MIB, format_size
from taskcell.gateway.faults import Fault
from taskcell.gateway.http import HttpClient
from taskcell.gateway.redaction import Redactor, StreamRedactor
from taskcell.gateway.replies import ReplyReader
from taskcell.gateway.sse import EventSplitter, ServerEvent
from taskcell.gateway.whole import whole_reply

MAX_STREAM = 64 * MIB
_MAX_ERROR = 64 * KIB
_END_SECONDS = 0.05  # from the last event to the end of the response
JSON_HEADERS = (("content-type", "application/json"), ("connection", "close"))
_HEADERS = (("content-type", "text/event-stream"), ("connection", "close"))


class Relay:
    def __init__(self, guest: HttpClient, wire: Wire, redactor: Redactor, *, streamed: bool = True) -> None:
        self.reader = ReplyReader(wire)
        self.received = bytearray()  # redacted
        self._guest = guest
        self._wire = wire
        self._redactor = redactor
        self._streamed = streamed
        self._passed = 0  # bytes of `received`

    async def run(self, client: httpx.AsyncClient, request: httpx.Request) -> None:
        """Passes on all but the event that ends the reply. Raises `Fault` unless the reply was whole."""
        try:
            async with _sent(client, request) as response:
                if response.status_code != 200:
                    raise Fault.from_response(
                        response.status_code, response.headers, await self._error(response)
                    )
                if "text/event-stream" not in response.headers.get("content-type", "text/event-stream"):
                    raise Fault("the answer is not an event stream", transient=False, status=200)
                await self._follow(response)
        except httpx.HTTPError as error:
            what = "the reply broke off" if self.received else "no answer came"
            detail = one_line(self._redactor.text(f"{type(error).__name__} {error}"), 300)
            raise Fault(f"{what} ({detail})", transient="CERTIFICATE_VERIFY" not in detail) from None

    async def finish(self) -> None:
        if not self._streamed:
            reply = await asyncio.to_thread(whole_reply, self._wire, bytes(self.received), self.reader)
            await self._guest.respond(200, JSON_HEADERS, reply)
            return
        await self._pass_on()
        await self._guest.end()

    async def _follow(self, response: httpx.Response) -> None:
        redactor = StreamRedactor(self._redactor, self._wire)
        async with aclosing(_raw_events(response)) as raw_events:
            async for raw in raw_events:
                for event in redactor.feed(raw):
                    self._take(event)
                if self.reader.ended:
                    await _read_to_the_end(raw_events)
                    return
                await self._pass_on()
                await asyncio.sleep(0)  # so that it leaves before the events behind it are parsed
        for event in redactor.flush():
            self._take(event)
        # Some OpenAI-compatible servers end cleanly after the finish reason, with no last event.
        if self._wire == "messages" or self.reader.stop is None:
            raise Fault("the reply broke off", transient=True)

    def _take(self, event: ServerEvent) -> None:
        self.received += event.raw
        if error := event.data.get("error"):
            raise Fault.from_stream(error, event.text)
        self.reader.add(event)

    async def _pass_on(self) -> None:
        # The head waits for the first event: until then, another attempt can take this one's place.
        if self._streamed and (fresh := bytes(self.received[self._passed :])):
            if not self._guest.responding:
                await self._guest.begin(200, _HEADERS)
            self._passed += len(fresh)
            await self._guest.write(fresh)

    async def _error(self, response: httpx.Response) -> bytes:
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > 2 * _MAX_ERROR:
                break
        return self._redactor.content(bytes(body))[:_MAX_ERROR]  # cut last, so that no half key is left


@asynccontextmanager
async def _sent(client: httpx.AsyncClient, request: httpx.Request) -> AsyncIterator[httpx.Response]:
    response = await client.send(request, stream=True)
    try:
        yield response
    finally:
        await response.aclose()
        # httpx ties the two in a cycle, which would keep the request's body until a full collection.
        response.stream = httpx.ByteStream(b"")


async def _read_to_the_end(raw_events: AsyncIterator[bytes]) -> None:
    """Only then is the connection kept, which spares the next call a TCP and a TLS handshake."""
    with suppress(TimeoutError, httpx.HTTPError, Fault):
        async with asyncio.timeout(_END_SECONDS):
            async for _ in raw_events:
                await asyncio.sleep(0)


async def _raw_events(response: httpx.Response) -> AsyncGenerator[bytes, None]:
    splitter, size = EventSplitter(), 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        if size > MAX_STREAM:
            raise Fault(f"the reply is over {format_size(MAX_STREAM)}", transient=False, status=200)
        for raw in splitter.feed(chunk):
            yield raw
    for raw in splitter.finish():
        yield raw
