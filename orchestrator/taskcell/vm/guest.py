"""What the host can ask of a guest. Everything raises `VmFailure` if the guest dies or misbehaves."""

import asyncio
import errno
import secrets
import time
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from taskcell.core.errors import VmFailure
from taskcell.core.text import HeadAndTail
from taskcell.core.units import MIB, format_size
from taskcell.vm.channel import HostChannel, Service, Stream, StreamClosed, open_channel
from taskcell.vm.contents import joined, size_of
from taskcell.vm.driver import Vm
from taskcell.vm.guest_process import Process
from taskcell.vm.rehearsal import rehearse
from taskcell.vm.replies import REPLY_SECONDS, Deadline, GuestRefusal, call, next_record, parse
from taskcell_guest.wire.frames import MAX_PAYLOAD
from taskcell_guest.wire.messages import (
    Activate,
    Attach,
    Call,
    CheckHealth,
    Command,
    Dial,
    Done,
    Equip,
    Equipment,
    Exit,
    Freeze,
    Get,
    Health,
    Kill,
    Lay,
    Mount,
    Pause,
    Put,
    Resume,
    Started,
    Tag,
    Terminal,
    User,
)
from taskcell_guest.wire.stream import WINDOW

__all__ = [
    "Command",
    "Completed",
    "Exit",
    "Guest",
    "GuestRefusal",
    "Health",
    "Process",
    "Terminal",
    "connect",
]

_NOTICE_SECONDS = 1  # at native speed: how long a guest can hold up its own pause


@dataclass(frozen=True)
class Completed:
    """Output past the limit loses its middle, and says there how much."""

    exit: Exit
    stdout: bytes
    stderr: bytes


class Guest:
    def __init__(self, channel: HostChannel, patience: float) -> None:
        self.patience = patience
        self._channel = channel

    async def prime(self, *, shells: bool = True) -> None:
        """Ahead of `activate`, do all that needs no identity: mount the disks, and try each step once."""
        await call(self._channel, Mount(time.time_ns(), secrets.token_hex(64)), Done, patience=self.patience)
        await rehearse(self, shells=shells)

    async def activate(self, hostname: str) -> None:
        """Give a booted or restored guest its time, entropy and identity, then its own disks. Once."""
        message = Activate(hostname, time.time_ns(), secrets.token_hex(64), uuid.uuid4().hex)
        await call(self._channel, message, Done, patience=self.patience)

    async def exec(self, command: Command) -> Process:
        hangs_up = command.terminal is not None and not command.resident
        return await self._start(
            replace(command, argv=list(command.argv)), command.timeout, hangs_up=hangs_up
        )

    async def attach(self, resident: str) -> Process:
        return await self._start(Attach(resident), None, hangs_up=False)

    async def run(self, command: Command, stdin: bytes = b"", limit: int = MIB) -> Completed:
        """Run to the end, with stdin closed after `stdin`. `limit` is for each of stdout and stderr."""
        kept = {"stdout": HeadAndTail(limit), "stderr": HeadAndTail(limit)}
        async with await self.exec(command) as process:
            feeding = asyncio.create_task(_feed(process, stdin))
            try:
                async for name, data in process.output():
                    kept[name].add(data)
            finally:
                feeding.cancel()
            return Completed(await process.wait(), bytes(kept["stdout"]), bytes(kept["stderr"]))

    async def put(
        self, path: str, content: bytes | AsyncIterable[bytes], mode: int = 0o644, user: User = "agent"
    ) -> None:
        """The file appears whole or not at all. Missing folders are made."""
        await self._send(Put(path, mode, user), content)

    async def lay(
        self, folders: Sequence[str], files: Mapping[str, bytes | Path], user: User = "agent"
    ) -> None:
        """Make the folders, then the files, with no process. Only for the folders that both roots share."""
        sizes = [(path, size_of(content)) for path, content in files.items()]
        await self._send(Lay(folders, sizes, user), joined(files.values()))

    async def get(self, path: str, limit: int, user: User = "agent") -> AsyncIterator[bytes]:
        """A regular file's content. Past `limit` bytes it raises a `GuestRefusal` with `EFBIG`."""
        with closing(self._channel.open(Get(path, user).request())) as stream:
            size = 0
            while True:
                tag, data = await next_record(stream, Tag.STDOUT, Tag.RESULT, deadline=self._deadline())
                if tag is Tag.RESULT:
                    return
                size += len(data)
                if size > limit:
                    raise GuestRefusal(errno.EFBIG, f"{path} in the guest is over {format_size(limit)}.")
                yield data

    async def dial(self, port: int, host: str = "127.0.0.1") -> Stream:
        """A TCP connection to a loopback address of the guest, or to `localhost`, which tries both families.

        `write_eof` half-closes it, and the caller closes it. An end that is not `complete` is a reset.
        """
        stream = self._open(Dial(host, port), "An address")
        with _closed_on_error(stream):
            await next_record(stream, Tag.STARTED, deadline=self._deadline())
        return stream

    async def suspend(self) -> None:
        """Stop every deadline, ours and the guest's, ahead of a pause. The guest need not agree."""
        if self._channel.clock.paused:
            return
        with suppress(TimeoutError, GuestRefusal):
            async with self._channel.clock.timeout(_NOTICE_SECONDS * self.patience):
                await call(self._channel, Pause(), Done, patience=self.patience)
        self._channel.clock.pause()

    async def wake(self) -> None:
        """Start the deadlines again, and give the guest the time."""
        self._channel.clock.resume()
        await call(self._channel, Resume(time.time_ns()), Done, patience=self.patience)

    async def kill_all(self) -> None:
        """Returns once every process that the host started, and all that those left behind, is gone."""
        await call(self._channel, Kill(None), Done, patience=self.patience)

    async def equip(self, equipment: Equipment) -> None:
        await self._send(Equip(), bytes(equipment))

    async def freeze(self) -> None:
        """Kill every job, and leave the scratch disk clean, complete and read-only, ready to be copied.

        A guest that starts from the copy has the changes to the image, and empty writable folders.
        """
        await call(self._channel, Freeze(), Done, patience=self.patience)

    async def health(self) -> Health:
        return await call(self._channel, CheckHealth(), Health, patience=self.patience)

    def open(self, message: Call) -> Stream:
        """For a call whose stream is read elsewhere. The caller closes it, and validates what it says."""
        return self._channel.open(message.request())

    async def lost(self) -> VmFailure:
        """Returns when the channel has ended, saying why."""
        return await self._channel.lost()

    def _deadline(self) -> Deadline:
        return self._channel.clock.timeout(REPLY_SECONDS * self.patience)

    def _open(self, message: Call, what: str) -> Stream:
        try:
            return self.open(message)
        except ValueError:
            raise GuestRefusal(errno.E2BIG, f"{what} must fit in {format_size(MAX_PAYLOAD)}.") from None

    async def _start(self, message: Command | Attach, timeout: float | None, *, hangs_up: bool) -> Process:
        stream = self._open(message, "A command and its environment")
        with _closed_on_error(stream):
            _, body = await next_record(stream, Tag.STARTED, deadline=self._deadline())
            job = parse(Started, body).job
        return Process(self._channel, stream, job, timeout, self.patience, hangs_up=hangs_up)

    async def _send(self, message: Call, content: bytes | AsyncIterable[bytes]) -> None:
        with closing(self.open(message)) as stream:
            with suppress(StreamClosed):  # the answer says why
                if isinstance(content, bytes):
                    await self._upload(stream, content)
                else:
                    async for data in content:
                        await self._upload(stream, data)
                stream.write_eof()
            await next_record(stream, Tag.RESULT, deadline=self._deadline())

    async def _upload(self, stream: Stream, data: bytes) -> None:
        try:
            for start in range(0, len(data), WINDOW):
                async with self._deadline():
                    await stream.write(data[start : start + WINDOW])
        except TimeoutError:
            raise VmFailure(f"The guest stopped reading during `{stream.request.service}`.") from None


@asynccontextmanager
async def connect(vm: Vm, services: Mapping[str, Service], *, patience: float) -> AsyncIterator[Guest]:
    """Dial until the guest agent has answered a hello. `services` answer the streams that it opens."""
    async with open_channel(vm, services, patience=patience) as channel:
        yield Guest(channel, patience)


@contextmanager
def _closed_on_error(stream: Stream) -> Iterator[None]:
    try:
        yield
    except BaseException:
        stream.close()
        raise


async def _feed(process: Process, stdin: bytes) -> None:
    with suppress(VmFailure):  # whoever reads the output meets the same failure
        await process.write(stdin)
        await process.close_stdin()
