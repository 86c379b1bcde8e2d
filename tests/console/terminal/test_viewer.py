import asyncio
import json

import pytest

from taskcell.core.visits import Error, Exit, Frame, Resize, Tag
from taskcell_api.console.terminal.viewer import BACKLOG, Viewer


class Browser:
    def __init__(self, room=0):
        self.shown, self.typed = asyncio.Queue(room), asyncio.Queue()
        self.send, self.receive = self.shown.put, self.typed.get

    def serve(self, visit):
        return Viewer(self, 4, 20, asyncio.Lock()).serve(visit)

    def frames(self):
        return [self.shown.get_nowait() for _ in range(self.shown.qsize())]


@pytest.mark.parametrize(
    ("last", "told"),
    [(Exit(code=3), Exit(code=3)), (Error(message="it\x1b[2J died"), Error(message="it\\x1b[2J died"))],
)
async def test_the_last_output_is_shown_before_the_end(last, told):
    async def visit(pipe):
        for frame in (Frame(Tag.READY), Frame(Tag.DATA, b"\x1b[?25lgoodbye"), Frame.of(last)):
            await pipe.send(frame)

    await (browser := Browser()).serve(visit)
    ready, picture, end = browser.frames()
    assert (ready.tag, end) == (Tag.READY, Frame.of(told))
    assert json.loads(picture.payload)["rows"]["0"] == [["goodbye", "", None, None]]


async def test_a_browser_that_stops_reading_stops_the_guest_and_can_still_leave():
    sent = 0

    async def flood(pipe):
        nonlocal sent
        while True:
            await pipe.send(Frame(Tag.DATA, b"y\r\n" * (BACKLOG // 3 + 1)))
            sent += 1

    async def visit(pipe):
        flooding = asyncio.create_task(flood(pipe))
        assert await pipe.receive() is None
        flooding.cancel()

    browser = Browser(room=1)
    await browser.send(Frame(Tag.READY))
    asyncio.get_running_loop().call_later(0.3, browser.typed.put_nowait, None)
    await browser.serve(visit)
    assert 1 <= sent <= 2


async def test_costly_output_leaves_the_event_loop_to_others_while_it_is_drawn():
    async def visit(pipe):
        await pipe.send(Frame(Tag.DATA, b"x\x1b[9999b\x1b[9999S" * 20_000 + b"the end"))
        assert b"the end" not in (await browser.shown.get()).payload
        assert await pipe.receive() is None

    browser = Browser()
    browser.typed.put_nowait(None)
    await browser.serve(visit)


async def test_a_size_past_the_limits_is_refused():
    browser = Browser()
    browser.typed.put_nowait(Frame.of(Resize(rows=10_000, columns=10_000)))
    await browser.serve(lambda pipe: pipe.receive())
    assert "up to 100 rows" in browser.frames()[0].read(Error).message
