"""A server in a process of its own."""

import asyncio
import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from multiprocessing.connection import Connection
from typing import Any

Server = Callable[..., AbstractAsyncContextManager[Any]]

_PATIENCE = 60  # seconds for a server to wind up


@contextmanager
def apart(server: Server, *arguments: object) -> Iterator[Any]:
    """Enters `server(*arguments)` in a new process, and yields what that yields."""
    spawning = multiprocessing.get_context("spawn")
    ours, theirs = spawning.Pipe()
    process = spawning.Process(target=_main, args=(theirs, server, arguments), daemon=True)
    with ours, theirs:
        process.start()
        theirs.close()
        try:
            yield ours.recv()
        finally:
            ours.close()
            process.join(_PATIENCE)
            process.kill()
    if process.exitcode != 0:
        raise RuntimeError(f"{server.__name__} did not end well. The cause is printed above.")


def _main(parent: Connection, server: Server, arguments: tuple[object, ...]) -> None:
    async def serve() -> None:
        dismissed = asyncio.Event()
        async with server(*arguments) as greeting:
            parent.send(greeting)
            asyncio.get_running_loop().add_reader(parent, dismissed.set)
            await dismissed.wait()
            asyncio.get_running_loop().remove_reader(parent)

    asyncio.run(serve())
