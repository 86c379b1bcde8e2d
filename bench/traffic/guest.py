"""The guest's end of a channel, and plain TCP in the same shape, so that one client can use either."""

import asyncio
import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bench.traffic.processes import Server, apart
from taskcell_guest.wire.channel import Channel, Side
from taskcell_guest.wire.link import Link
from taskcell_guest.wire.stream import Request, Stream


class Guest:
    def __init__(self, end: socket.socket, greeting: Any) -> None:
        self.greeting = greeting  # what the host yielded
        self._link = Link(end.detach())
        self._channel = Channel(self._link, Side.GUEST, {}, failure=ConnectionError, on_error=print)
        self._reading = asyncio.create_task(self._read())

    def connect(self, host: str, port: int) -> Stream:
        return self._channel.open(Request("connect", json.dumps({"host": host, "port": port}).encode()))

    def call_model(self) -> Stream:
        return self._channel.open(Request("model"))

    async def close(self) -> None:
        self._link.close()
        await self._reading

    async def _read(self) -> None:
        while (frame := await self._link.receive()) is not None:
            self._channel.deliver(frame)
        self._channel.end("the host has gone")


@contextmanager
def guest_of(runner: asyncio.Runner, host: Server, *arguments: object) -> Iterator[Guest]:
    """Starts `host(channel, *arguments)` in its own process. The log is closed once this is left."""
    ours, theirs = socket.socketpair()

    async def join() -> Guest:
        return Guest(ours, greeting)

    with ours, theirs, apart(host, theirs, *arguments) as greeting:
        theirs.close()
        guest = runner.run(join())
        try:
            yield guest
        finally:
            runner.run(guest.close())


class Tcp:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.read = reader.read
        self.close = writer.close
        self._writer = writer

    @classmethod
    async def to(cls, port: int) -> "Tcp":
        return cls(*await asyncio.open_connection("127.0.0.1", port, limit=2**20))

    async def write(self, data: bytes) -> None:
        self._writer.write(data)
        await self._writer.drain()
