"""A sandbox, as a program on asyncio holds it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from typing import Self

from taskcell.core.errors import TaskcellError
from taskcell.core.text import HeadAndTail
from taskcell.core.visits import Frame, Tag, Terminal, Visit
from taskcell_api.sandboxes.async_pipe import AsyncPipe, open_pipe
from taskcell_api.sandboxes.async_process import AsyncProcess, Input
from taskcell_api.sandboxes.calls import MAX_OUTPUT, Completed, SandboxCalls, exec_visit, port_visit
from taskcell_api.sandboxes.forwarding import LOOPBACK, cannot_listen
from taskcell_api.sandboxes.pipe import CHUNK
from taskcell_api.sandboxes.process import Sink
from taskcell_api.transport.carriers import AsyncCarrier


class AsyncSandbox(SandboxCalls[AsyncCarrier]):
    """As `Sandbox`, with `await` and `async with`. Cancelling a command's task kills the command."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.remove()

    @asynccontextmanager
    async def start(
        self,
        command: str | Sequence[str] | None,
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        terminal: Terminal | None = None,
    ) -> AsyncIterator[AsyncProcess]:
        async with await self._visit(exec_visit(command, cwd, env, terminal)) as pipe:
            process = AsyncProcess(pipe)
            try:
                yield process
            finally:
                process._end()

    async def exec(
        self,
        command: str | Sequence[str],
        *,
        stdin: bytes | Input = b"",
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Completed:
        stdout, stderr = HeadAndTail(MAX_OUTPUT), HeadAndTail(MAX_OUTPUT)
        short = isinstance(stdin, bytes) and len(stdin) <= CHUNK
        async with AsyncExitStack() as undo:
            pipe = await self._visit(exec_visit(command, cwd, env, None), reusable=short)
            process = AsyncProcess(await undo.enter_async_context(pipe))
            process.feed([stdin] if isinstance(stdin, bytes) else stdin)
            code = await process.wait(stdout.add, stderr.add)  # which ends the feeding too
            if pipe.is_reusable:
                undo.pop_all()
                self._connection.spares.keep(self._visit_path, pipe)
        return Completed(code, bytes(stdout), bytes(stderr))

    @asynccontextmanager
    async def forward(
        self, port: int, local_port: int = 0, notify: Callable[[str], None] = lambda _: None
    ) -> AsyncIterator[int]:
        visit = port_visit(port, local_port)
        carrying: set[asyncio.Task[None]] = set()

        async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            try:
                with closing(writer), suppress(OSError):  # the local program has gone
                    async with await self._visit(visit) as pipe:
                        await _join(pipe, reader, writer)
            except TaskcellError as error:
                notify(str(error))

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            carrying.add(task := asyncio.create_task(carry(reader, writer)))
            task.add_done_callback(carrying.discard)

        try:
            listener = await asyncio.start_server(accept, LOOPBACK, local_port)
        except OSError as error:
            raise cannot_listen(local_port, error) from None
        try:
            yield listener.sockets[0].getsockname()[1]
        finally:
            listener.close()
            for task in carrying:
                task.cancel()
            await asyncio.gather(*carrying, return_exceptions=True)

    async def _visit(self, visit: Visit, *, reusable: bool = False) -> AsyncPipe:
        return await open_pipe(self._connection, self._visit_path, visit, reusable=reusable)

    async def _run(self, argv: Sequence[str], stdin: Iterable[bytes], stdout: Sink, stderr: Sink) -> int:
        async with self.start(argv) as process:
            process.feed(stdin)
            return await process.wait(stdout, stderr)


async def _join(pipe: AsyncPipe, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Until the visit ends. Each direction's end is passed on by itself."""

    async def send_all() -> None:
        with suppress(OSError):
            while data := await reader.read(CHUNK):
                await pipe.send(Frame(Tag.DATA, data))
        with suppress(ConnectionError):
            await pipe.send(Frame(Tag.EOF))

    sending = asyncio.create_task(send_all())
    try:
        while frame := await pipe.receive():
            if frame.tag is Tag.DATA:
                writer.write(frame.payload)
                await writer.drain()
            elif frame.tag is Tag.EOF:
                writer.write_eof()
    finally:
        sending.cancel()
