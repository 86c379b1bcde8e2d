"""Serves the visits that run a program in the guest: a command, a shell, or the SFTP server."""

import posixpath
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from taskcell.core.errors import VmFailure
from taskcell.core.events.visits import FileRequested
from taskcell.core.text import HeadAndTail
from taskcell.core.units import KIB
from taskcell.core.visits import ExecVisit, Frame, Resize, Signal, Tag, Taken
from taskcell.run.sandbox.asciicast import Asciicast
from taskcell.run.sandbox.racing import first, forever
from taskcell.run.sandbox.sftp import RequestReader
from taskcell.run.sandbox.stay import Stay
from taskcell.run.sandbox.streams import PipeStream
from taskcell.vm.guest import Command, GuestRefusal, Process
from taskcell_guest.wire import messages

SFTP_SERVER = "/opt/taskcell/bin/sftp-server"
OUTPUT_LIMIT = 256 * KIB  # kept of each command, half from each end

_SHELL = "/bin/bash"


@dataclass
class Trace:
    """What a visit leaves for the log, however it ends."""

    exit_code: int | None = None
    output: HeadAndTail | None = None
    cast: Asciicast | None = None


def argv_of(visit: ExecVisit) -> tuple[str, ...]:
    """The shell is not given -l, since /etc/profile would replace the image's PATH."""
    return visit.argv or ((_SHELL,) if visit.command is None else (_SHELL, "-c", visit.command))


async def serve_command(visit: ExecVisit, stream: PipeStream, stay: Stay, trace: Trace) -> None:
    async def give(process: Process, data: bytes) -> None:
        await process.write(data)
        if visit.paced:
            await stream.send(Frame.of(Taken(count=len(data))))

    command = _command(stay, argv_of(visit))
    command = replace(
        command, cwd=posixpath.join(command.cwd, visit.cwd or "."), env={**command.env, **visit.env}
    )
    if terminal := visit.terminal:
        trace.cast = Asciicast(terminal)
        command = replace(command, terminal=messages.Terminal(terminal.rows, terminal.columns, terminal.term))
    else:
        trace.output = HeadAndTail(OUTPUT_LIMIT)
    await _run(command, give, stream, stay, trace)


async def serve_sftp(stream: PipeStream, stay: Stay, trace: Trace) -> None:
    reader = RequestReader()

    async def give(process: Process, data: bytes) -> None:
        for request in reader.feed(data):
            await stay.journal.append(
                FileRequested(
                    visit=stay.visit, action=request.action, path=request.path, target=request.target
                )
            )
        await process.write(data)

    await _run(_command(stay, (SFTP_SERVER,)), give, stream, stay, trace)


def _command(stay: Stay, argv: tuple[str, ...]) -> Command:
    return Command(argv, env=stay.vm.environment, user=stay.order.policy.user)


async def _run(
    command: Command,
    give: Callable[[Process, bytes], Awaitable[None]],
    stream: PipeStream,
    stay: Stay,
    trace: Trace,
) -> None:
    async def feed() -> None:
        while data := await stream.read():
            await give(process, data)
        await process.close_stdin()
        await forever()

    async with await stay.vm.guest.exec(command) as process:
        await stream.send(Frame(Tag.READY))
        await first(_relay(process, stream, trace), feed(), _obey(process, stream, trace))


async def _relay(process: Process, stream: PipeStream, trace: Trace) -> None:
    async for name, data in process.output():
        if trace.cast:
            trace.cast.output(data)
        if trace.output:
            trace.output.add(data)
        await stream.write(data, Tag.DATA if name == "stdout" else Tag.STDERR)
    trace.exit_code = (await process.wait()).code


async def _obey(process: Process, stream: PipeStream, trace: Trace) -> None:
    while True:
        control = await stream.control()
        # The command may have just ended, or the guest be paused. If it is dead, the relay says so.
        with suppress(GuestRefusal, VmFailure):
            match control:
                case Signal(number=number):
                    await process.signal(number)
                case Resize(rows=rows, columns=columns) if trace.cast:
                    trace.cast.resize(rows, columns)
                    await process.resize(rows, columns)
