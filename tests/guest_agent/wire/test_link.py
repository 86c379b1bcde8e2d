import asyncio
import socket
from contextlib import closing, suppress

import pytest

from taskcell_guest.wire.frames import MAX_PAYLOAD, Frame, Kind
from taskcell_guest.wire.link import Link

FRAME = Frame(Kind.DATA, 1, bytes(1000))


@pytest.fixture
async def ends():
    ours, peer = socket.socketpair()
    peer.setblocking(False)
    with peer, closing(Link(ours.detach())) as link:
        yield link, peer


async def test_a_link_stops_reading_while_nobody_takes_its_frames(ends):
    link, peer = ends
    peer.send(bytes(FRAME))
    assert await link.receive() == FRAME
    sent = 0
    for _ in range(100):
        with suppress(BlockingIOError):
            while True:
                peer.send(bytes(FRAME))
                sent += 1
        await asyncio.sleep(0)
    assert sent * len(FRAME.payload) < 2 * MAX_PAYLOAD + peer.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
    peer.close()
    assert [await link.receive() for _ in range(sent + 2)] == [FRAME] * sent + [None, None]


async def test_a_cancelled_receive_loses_no_frame(ends):
    link, peer = ends
    receiving = asyncio.create_task(link.receive())
    await asyncio.sleep(0)
    peer.send(bytes(FRAME))
    receiving.cancel()
    await asyncio.wait([receiving])
    assert await link.receive() == FRAME


async def test_closing_wakes_the_receiver(ends):
    link, _ = ends
    receiving = asyncio.create_task(link.receive())
    await asyncio.sleep(0)
    link.close()
    assert await receiving is None
