"""Brings the guest up, then serves one host after another."""

import asyncio
import gc
import os
import resource
import traceback
from contextlib import closing

from taskcell_guest import forward, linux, network, services
from taskcell_guest.disk_watch import DiskWatch
from taskcell_guest.jobs import Jobs
from taskcell_guest.platform import Platform
from taskcell_guest.roots import Roots
from taskcell_guest.state import State
from taskcell_guest.wire import VERSION
from taskcell_guest.wire.channel import Channel, Side
from taskcell_guest.wire.clock import Clock
from taskcell_guest.wire.frames import Frame, Kind, ProtocolError
from taskcell_guest.wire.link import Link
from taskcell_guest.wire.stream import Request, Stream, StreamClosed

_MAX_STREAMS = 1024


def run(platform: Platform) -> None:
    asyncio.run(_run(platform))


async def _run(platform: Platform) -> None:
    os.umask(0o022)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    linux.raise_loopback()
    roots = Roots()
    jobs = Jobs(platform.cgroup, roots)
    switchboard = Switchboard(State(platform, roots, jobs, DiskWatch(lambda: bool(jobs.live)), Clock(), {}))
    await forward.listen(switchboard.open)
    async with asyncio.TaskGroup() as tasks:
        await network.start(switchboard.open, tasks)
        gc.freeze()  # a collection would write to every page, in each fork and each clone
        await platform.listen(switchboard.serve)


class Switchboard:
    """There is one channel at a time, and a new hello replaces it.

    A restored guest cannot count on having seen the last host hang up, so it never waits for that.
    """

    def __init__(self, state: State) -> None:
        self._services = services.bind(state)
        self._channel: Channel | None = None
        self._connected = asyncio.Event()

    async def open(self, request: Request) -> Stream:
        """Waits for a host, if there is none."""
        while self._channel is None:
            await self._connected.wait()
        return self._channel.open(request)

    async def serve(self, fd: int) -> None:
        hello, channel = None, None
        with closing(Link(fd)) as link:
            while (frame := await link.receive()) is not None:
                if isinstance(frame, Frame) and frame.kind is Kind.HELLO:
                    if frame != hello:  # the host repeats it until it hears back
                        hello, channel = frame, self._greet(link, frame)
                elif channel is not None and channel is self._channel:
                    try:
                        channel.deliver(frame)
                    except ProtocolError:
                        self._hang_up()  # most likely half a frame from a host that is gone
        if channel is self._channel:
            self._hang_up()

    def _greet(self, link: Link, hello: Frame) -> Channel:
        self._hang_up()
        link.send(Frame(Kind.HELLO, VERSION, hello.payload))
        self._channel = Channel(
            link,
            Side.GUEST,
            self._services,
            failure=StreamClosed,
            on_error=traceback.print_exception,
            max_streams=_MAX_STREAMS,
        )
        self._connected.set()
        return self._channel

    def _hang_up(self) -> None:
        if self._channel:
            self._channel.end("the host has gone")
        self._channel = None
        self._connected.clear()
