"""What the API adds to a command: `Sandbox.exec` through the local server, less the same on a bare channel.

Both guests are the fast lane's, in which a command is quick enough for the difference to show.
"""

import asyncio
import os
import statistics
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path

import taskcell_images
from bench.rows import Figure
from bench.trial import Trial, interleaved
from taskcell.core.home import Home
from taskcell.proof import verify
from taskcell.vm.guest import Command, Guest
from taskcell.vm.launcher import Launcher
from taskcell_api.sandboxes import Sandbox
from tests.support.namespaces import NamespaceDriver
from tests.support.servers import running_server
from tests.support.vms import request_for


def measure(trial: Trial) -> Iterator[Figure]:
    if os.geteuid() != 0:
        raise RuntimeError("the fast lane needs root, to make namespaces; use `make bench ROWS=exec`")
    home, rounds = Home(trial.folder / "bare", Home.from_environment().cache), trial.size(500, 3)
    images = taskcell_images.build(home.cache, trial.say)
    with running_server(trial.folder) as server, asyncio.Runner() as loop:
        stack, launch = (
            AsyncExitStack(),
            Launcher(home, NamespaceDriver(), images).launch(request_for(images)),
        )
        guest = loop.run(stack.enter_async_context(launch)).guest
        try:
            sandbox = server.client.sandboxes.create()

            def beside_bare(stdin: bytes | list[bytes], rounds: int) -> list[float]:
                sides = interleaved(
                    rounds, lambda: _through_api(sandbox, stdin), lambda: loop.run(_bare(guest))
                )
                return [statistics.median(side) for side in sides]

            ours, bare = beside_bare(b"", rounds)
            dialled, its_bare = beside_bare(
                [], rounds // 3
            )  # an input of unknown length gets a new connection
        finally:
            loop.run(stack.aclose())
        result = sandbox.remove()
        assert verify(Path(result.bundle), server.client.key().encode()).ok
        logged = sum(entry.type == "visit.ended" for entry in server.client.events(sandbox.id))
        assert logged == rounds + rounds // 3 + 2
    remark = f"namespaces; bare {bare:.1f} ms; a command that has to connect adds {dialled - its_bare:.1f} ms"
    yield Figure("exec", ours - bare, remark=remark)


def _echo() -> tuple[tuple[str, str], bytes]:
    """Its output is new each time, so the log has to store it."""
    word = os.urandom(8).hex()
    return ("echo", word), f"{word}\n".encode()


def _through_api(sandbox: Sandbox, stdin: bytes | list[bytes]) -> float:
    argv, output = _echo()
    began = time.perf_counter()
    done = sandbox.exec(argv, stdin=stdin)
    took = time.perf_counter() - began
    assert (done.exit_code, done.stdout) == (0, output)
    return took * 1000


async def _bare(guest: Guest) -> float:
    argv, output = _echo()
    began = time.perf_counter()
    done = await guest.run(Command(argv))
    took = time.perf_counter() - began
    assert (done.exit.code, done.stdout) == (0, output)
    return took * 1000
