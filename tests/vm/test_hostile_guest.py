"""The host's client against a scripted peer that breaks the rules."""

import asyncio
import socket
import tracemalloc
from contextlib import asynccontextmanager

import pytest

from taskcell.core.errors import VmFailure
from taskcell.core.units import MIB
from taskcell.vm.guest import Command, connect
from taskcell_guest.wire import VERSION
from taskcell_guest.wire.channel import MAX_STREAMS
from taskcell_guest.wire.frames import MAX_PAYLOAD, Frame, Kind
from taskcell_guest.wire.link import Link
from taskcell_guest.wire.messages import Tag
from taskcell_guest.wire.stream import WINDOW

FULL_WINDOW = [Frame(Kind.DATA, 2, bytes(MAX_PAYLOAD))] * (WINDOW // MAX_PAYLOAD)
OPEN_MODEL = Frame(Kind.OPEN, 2, b"model\0")


class ScriptedVm:
    def __init__(self, *, hang_ups=0, stale=(), version=VERSION):
        self.hang_ups, self._stale, self._version = hang_ups, stale, version
        self.ended = asyncio.Event()

    async def dial(self):
        ours, theirs = socket.socketpair()
        self.link = Link(theirs.detach())
        if self.hang_ups:
            self.hang_ups -= 1
            self.link.close()
        else:
            self._greeting = asyncio.create_task(self._greet())
        return ours

    async def _greet(self):
        if hello := await self.link.receive():
            self.send(*self._stale, Frame(Kind.HELLO, self._version, hello.payload))

    def send(self, *frames):
        for frame in frames:
            self.link.send(frame)

    async def answer(self, *records):
        while (opened := await self.link.receive()).kind is not Kind.OPEN:
            pass
        for tag, body in records:
            self.send(Frame(Kind.DATA, opened.stream, bytes([tag]) + len(body).to_bytes(4) + body))

    async def wait(self):
        await self.ended.wait()
        return "was killed by signal 9"

    def console(self):
        return "Kernel panic\x1b[2J"


async def deaf(stream):
    await asyncio.Event().wait()


@asynccontextmanager
async def connected(model=deaf, patience=1, **script):
    vm = ScriptedVm(**script)
    try:
        async with connect(vm, {"model": model}, patience=patience) as guest:
            yield vm, guest
    finally:
        vm.link.close()


async def test_dropped_connections_and_an_earlier_hosts_frames_are_got_past():
    stale = [Frame(Kind.DATA, 9, b"old"), Frame(Kind.HELLO, VERSION + 1, b"another nonce")]
    async with connected(hang_ups=3, stale=stale) as (vm, guest):
        answer = vm.answer((Tag.RESULT, b'{"oom_kills": 4, "disk_full": false}'))
        health, _ = await asyncio.gather(guest.health(), answer)
    assert health.oom_kills == 4


async def test_another_protocol_version_is_refused():
    with pytest.raises(VmFailure, match=f"speaks protocol {VERSION + 1}"):
        async with connected(version=VERSION + 1):
            pass


@pytest.mark.parametrize(("dies", "said"), [(True, "killed by signal 9"), (False, "ran for 0.2s")])
async def test_a_guest_that_never_answers_is_given_up_with_its_console(dies, said):
    vm = ScriptedVm(hang_ups=10**6)
    if dies:
        vm.ended.set()
    with pytest.raises(VmFailure, match=rf"{said}.*Kernel panic\\x1b"):
        async with connect(vm, {}, patience=0.01):
            pass


@pytest.mark.parametrize(
    ("frames", "said"),
    [
        ([OPEN_MODEL, *FULL_WINDOW, Frame(Kind.DATA, 2, b"x")], "overran its window"),
        ([OPEN_MODEL, Frame(Kind.CREDIT, 2, b"\0\0\0\1")], "credit for more"),
        ([OPEN_MODEL, Frame(Kind.EOF, 2), Frame(Kind.DATA, 2, b"x")], "after the end"),
        ([OPEN_MODEL, OPEN_MODEL], "not free"),
        ([Frame(Kind.OPEN, 1, b"model\0")], "not free"),
        ([Frame(Kind.DATA, 8, b"x")], "never opened"),
        ([Frame(99, 2)], "unknown kind"),
        ([Frame(Kind.HELLO, VERSION)], "second hello"),
    ],
)
async def test_a_broken_rule_ends_the_channel(frames, said):
    async with connected() as (vm, guest):
        vm.send(*frames)
        assert said in str(await guest.lost())
        with pytest.raises(VmFailure, match=said):
            await guest.health()


@pytest.mark.parametrize(
    "record",
    [
        (Tag.RESULT, b'{"code": "0"}'),
        (Tag.RESULT, b'{"code": 256}'),
        (Tag.RESULT, b"[" * 60000),
        (Tag.RESULT, b"\xff"),
        (Tag.REFUSAL, b"{}"),
        (Tag.STARTED, b'{"job": 1}'),
        (77, b""),
    ],
    ids=["text", "range", "nesting", "bytes", "refusal", "order", "tag"],
)
async def test_a_malformed_answer_is_a_failure_not_a_result(record):
    async with connected() as (vm, guest):
        with pytest.raises(VmFailure, match="broke the protocol"):
            await asyncio.gather(
                guest.run(Command(["true"])), vm.answer((Tag.STARTED, b'{"job": 1}'), record)
            )


async def test_a_silent_guest_does_not_hold_a_caller_for_ever():
    async with connected(patience=0.02) as (vm, guest):
        timed = asyncio.gather(
            guest.run(Command(["true"], timeout=0.1)), vm.answer((Tag.STARTED, b'{"job":1}'))
        )
        calls = (timed, guest.health(), guest.put("/f", bytes(MIB)), anext(guest.get("/f", MIB)))
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            assert isinstance(outcome, VmFailure)
            assert "stopped" in str(outcome)


async def test_opening_and_closing_streams_cannot_pile_up_services():
    served = []

    async def model(stream):
        served.append(stream)
        await deaf(stream)

    async with connected(model) as (vm, _):
        for number in range(2, 2000, 2):
            vm.send(Frame(Kind.OPEN, number, b"model\0"), Frame(Kind.CLOSE, number))
        while (await vm.link.receive()).stream < 1998:
            pass
    assert len(served) == MAX_STREAMS


async def test_a_guest_that_asks_and_never_reads_is_cut_off_in_bounded_memory():
    async with connected() as (vm, guest):
        lost, number = asyncio.create_task(guest.lost()), 0
        tracemalloc.start()
        try:
            while not lost.done():
                for _ in range(100):
                    number += 2
                    vm.send(Frame(Kind.OPEN, number, b"\1" * 100))
                await vm.link.room()
                await asyncio.sleep(0)
            assert tracemalloc.get_traced_memory()[1] < 16 * MIB
        finally:
            tracemalloc.stop()


async def test_a_service_that_fails_ends_the_channel_and_keeps_its_words_on_the_host():
    async def model(stream):
        raise RuntimeError("sk-secret")

    async with connected(model) as (vm, guest):
        vm.send(OPEN_MODEL)
        failure = await guest.lost()
        assert isinstance(failure.__cause__, RuntimeError)
        assert "sk-secret" not in str(failure)
        while frame := await vm.link.receive():
            assert b"sk-secret" not in frame.payload
