"""Joins a visit to a server on the guest's loopback."""

import asyncio
from contextlib import closing, suppress

from taskcell.core.errors import Conflict
from taskcell.core.text import one_line
from taskcell.core.visits import Frame, Tag
from taskcell.run.sandbox.racing import first, forever
from taskcell.run.sandbox.stay import Stay
from taskcell.run.sandbox.streams import PipeStream
from taskcell.vm.channel import StreamClosed
from taskcell.vm.guest import GuestRefusal


async def serve_port(port: int, stream: PipeStream, stay: Stay) -> None:
    """Each side may stop sending and still receive. The visit ends once both have stopped."""
    try:
        server = await stay.vm.guest.dial(port)
    except GuestRefusal as refusal:
        raise Conflict(
            f"Port {port} in the guest took no connection ({one_line(str(refusal)).rstrip('.')}). "
            "Start a server there that listens on 127.0.0.1."
        ) from None

    all_sent = asyncio.Event()

    async def inward() -> None:
        with suppress(StreamClosed):
            while data := await stream.read():
                await server.write(data)
            server.write_eof()
        all_sent.set()
        await forever()

    async def outward() -> None:
        while data := await server.read():
            await stream.write(data)
        if not server.complete:
            raise Conflict(f"The server on port {port} in the guest reset the connection.")
        await stream.write_eof()
        await first(all_sent.wait(), server.wait_closed())

    with closing(server):
        await stream.send(Frame(Tag.READY))
        await first(outward(), inward())
