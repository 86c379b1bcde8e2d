"""What a sandbox does in the same way for both clients."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import SecretStr, ValidationError

from taskcell.core.errors import BadInput, TaskcellError
from taskcell.core.result import Result
from taskcell.core.task import SandboxOptions, TaskSpec
from taskcell.core.text import one_line
from taskcell.core.units import MIB
from taskcell.core.visits import ExecVisit, PortVisit, Terminal
from taskcell.policy.document import Policy
from taskcell_api.calls.binding import Calls, call
from taskcell_api.calls.couriers import collected
from taskcell_api.calls.tasks import finished, submitted
from taskcell_api.sandboxes.copying import copy_in, copy_out
from taskcell_api.sandboxes.process import Sink
from taskcell_api.transport.connection import C, Connection
from taskcell_api.transport.messages import Request, path_of
from taskcell_api.wire import SandboxList, SandboxView

MAX_OUTPUT = 64 * MIB  # that `exec` keeps of each stream


class NeverReady(TaskcellError):
    """The sandbox ended while it was starting."""

    def __init__(self, result: Result) -> None:
        reasons = " ".join(reason.message for reason in result.reasons)
        super().__init__(f"sandbox {result.task} never became ready. {reasons}".rstrip())
        self.result = result


@dataclass(frozen=True)
class Completed:
    """Output past `MAX_OUTPUT` loses its middle, and is marked there."""

    exit_code: int
    stdout: bytes
    stderr: bytes


class SandboxCalls(Calls[C], ABC):
    def __init__(self, connection: Connection[C], task: str) -> None:
        super().__init__(connection)
        self.id = task
        self._path = path_of(task, "sandbox", "sandbox list", "sandboxes")
        self._visit_path = f"{path_of(task)}/visit"

    @call
    async def view(self, wait: int = 0) -> SandboxView:
        """`wait` is how many seconds to give one that is starting."""
        return await self._view(wait)

    @call
    async def wait_until_ready(self) -> SandboxView:
        return await self._ready()

    @call
    async def put(self, source: Path | str, destination: str = ".") -> None:
        """Copy a file or a folder in: into `destination` if that is a folder, or else under that name."""
        await copy_in(self._run, self._connection.carrier, Path(source), destination)

    @call
    async def get(self, source: str, destination: Path | str) -> Sequence[str]:
        """Copy one out. Returns what was left out: links that lead out of the copy, and special files."""
        return await copy_out(self._run, self._connection.carrier, source, Path(destination))

    @call
    async def pause(self) -> SandboxView:
        return await self._post("pause")

    @call
    async def resume(self) -> SandboxView:
        return await self._post("resume")

    @call
    async def begin_closing(self, *, deliver: bool) -> SandboxView:
        return await self._post("close", deliver=deliver)

    @call
    async def close(self) -> Result:
        """Check the work and deliver it, as a task's would be."""
        await self._post("close", deliver=True)
        return await self._result()

    @call
    async def remove(self) -> Result:
        """Seal the bundle, with the work in it, and deliver nothing."""
        await self._post("close", deliver=False)
        return await self._result()

    @abstractmethod
    async def _run(self, argv: Sequence[str], stdin: Iterable[bytes], stdout: Sink, stderr: Sink) -> int: ...

    async def _view(self, wait: int) -> SandboxView:
        return await self._connection.ask(SandboxView, Request("GET", self._path, {"wait": wait}))

    async def _ready(self) -> SandboxView:
        while (view := await self._view(wait=30)).state == "starting":
            pass
        if view.state in ("closing", "closed"):
            raise NeverReady(await self._result())
        return view

    async def _post(self, action: str, **fields: object) -> SandboxView:
        return await self._connection.ask(
            SandboxView, Request("POST", f"{self._path}/{action}", fields=fields)
        )

    async def _result(self) -> Result:
        result = (await collected(self._connection, await finished(self._connection, self.id))).result
        assert result is not None, "a finished task has a result"
        return result


_S = TypeVar("_S", bound=SandboxCalls[Any])


class Sandboxes(Calls[C], Generic[C, _S]):
    def __init__(self, connection: Connection[C], kind: Callable[[Connection[C], str], _S]) -> None:
        super().__init__(connection)
        self._kind = kind

    @call
    async def create(
        self,
        spec: TaskSpec | None = None,
        policy: Policy | str | None = None,
        credentials: Mapping[str, SecretStr] | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> _S:
        """As `submit`, for a spec that has `sandbox`; with none, it is empty. Returns it ready."""
        spec = spec or TaskSpec(repo=None, sandbox=SandboxOptions())
        if spec.sandbox is None:
            raise BadInput("that spec is a task's; give it sandbox=SandboxOptions(), or submit it")
        sandbox = self.get((await submitted(self._connection, spec, policy, credentials, environment)).id)
        await sandbox._ready()
        return sandbox

    def get(self, sandbox: str) -> _S:
        """By its id or a prefix. Asks the server nothing, so it is never awaited."""
        return self._kind(self._connection, sandbox)

    @call
    async def list(self) -> Sequence[SandboxView]:
        """Those that have not ended, newest first."""
        return (await self._connection.ask(SandboxList, Request("GET", "/sandboxes"))).sandboxes


def exec_visit(
    command: str | Sequence[str] | None,
    cwd: str | None,
    env: Mapping[str, str] | None,
    terminal: Terminal | None,
) -> ExecVisit:
    line, argv = (command, ()) if isinstance(command, str) else (None, tuple(command or ()))
    try:
        return ExecVisit(command=line, argv=argv, cwd=cwd, env=dict(env or {}), terminal=terminal, paced=True)
    except ValidationError as error:
        fault = error.errors()[0]
        raise BadInput(f"that cannot be run: {fault['loc'][0]}: {one_line(fault['msg'])}") from None


def port_visit(port: int, local_port: int) -> PortVisit:
    if not (0 < port < 65536 and 0 <= local_port < 65536):
        raise BadInput("a port is a number from 1 to 65535")
    return PortVisit(port=port)
