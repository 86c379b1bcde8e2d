"""A sandbox, as a program that blocks holds it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Self

from taskcell.core.text import HeadAndTail
from taskcell.core.visits import Terminal, Visit
from taskcell_api.sandboxes.calls import MAX_OUTPUT, Completed, SandboxCalls, exec_visit, port_visit
from taskcell_api.sandboxes.forwarding import forwarding
from taskcell_api.sandboxes.pipe import CHUNK, BlockingPipe, open_pipe
from taskcell_api.sandboxes.process import Process, Sink
from taskcell_api.transport.carriers import BlockingCarrier, finish

__all__ = ["MAX_OUTPUT", "Sandbox"]


class Sandbox(SandboxCalls[BlockingCarrier]):
    """Paths in the guest start from its workspace. Leaving a `with` block removes it if it is still open.

    `start`, `exec`, `put`, `get` and `forward` reach a running task's guest too.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    @contextmanager
    def start(
        self,
        command: str | Sequence[str] | None,
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        terminal: Terminal | None = None,
    ) -> Iterator[Process]:
        """A shell line, a program with its arguments, or None for an interactive shell. Leaving kills it."""
        with self._visit(exec_visit(command, cwd, env, terminal)) as pipe:
            yield Process(pipe)

    def exec(
        self,
        command: str | Sequence[str],
        *,
        stdin: bytes | Iterable[bytes] = b"",
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Completed:
        """Run a command to its end. `start` streams its output instead."""
        stdout, stderr = HeadAndTail(MAX_OUTPUT), HeadAndTail(MAX_OUTPUT)
        # A thread that fed a long input might still be sending when the next command had begun.
        short = stdin if isinstance(stdin, bytes) and len(stdin) <= CHUNK else None
        with ExitStack() as undo:
            visit = exec_visit(command, cwd, env, None)
            process = Process(pipe := undo.enter_context(self._visit(visit, reusable=short is not None)))
            if short is None:
                process.feed([stdin] if isinstance(stdin, bytes) else stdin)
            else:
                with suppress(ConnectionError):  # `wait` says how it ended
                    process.write(short)
                process.close_input()
            code = process.wait(stdout.add, stderr.add)
            if pipe.is_reusable:
                undo.pop_all()
                self._connection.spares.keep(self._visit_path, pipe)
        return Completed(code, bytes(stdout), bytes(stderr))

    def forward(
        self, port: int, local_port: int = 0, notify: Callable[[str], None] = lambda _: None
    ) -> AbstractContextManager[int]:
        """Gives a port of 127.0.0.1 that leads to the guest's. `notify` hears why a connection failed."""
        visit = port_visit(port, local_port)
        return forwarding(lambda: self._visit(visit), local_port, notify)

    def _visit(self, visit: Visit, *, reusable: bool = False) -> BlockingPipe:
        return finish(open_pipe(self._connection, self._visit_path, visit, reusable=reusable))

    async def _run(self, argv: Sequence[str], stdin: Iterable[bytes], stdout: Sink, stderr: Sink) -> int:
        with self.start(argv) as process:
            process.feed(stdin)
            return process.wait(stdout, stderr)
