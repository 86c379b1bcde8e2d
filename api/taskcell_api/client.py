"""The typed clients. Most commands import this, so it loads nothing of the server's.

`Client` and `AsyncClient` have the same methods, which `taskcell_api.calls` defines. A task is named by its
id or by any prefix that fits only one task. Methods raise `TaskcellError`: a `BadInput`, `NotFound` or
`Conflict` where the request was at fault.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import SecretStr

from taskcell.core.home import Home
from taskcell_api.calls.batches import BatchCalls, BatchTask
from taskcell_api.calls.binding import call
from taskcell_api.calls.console import ConsoleCalls
from taskcell_api.calls.follow_ups import FollowUpCalls
from taskcell_api.calls.hosts import Hosts
from taskcell_api.calls.images import Images
from taskcell_api.calls.oversight import OversightCalls
from taskcell_api.calls.projects import Policies, Projects, Secrets
from taskcell_api.calls.runs import RunCalls
from taskcell_api.calls.search import SearchCalls
from taskcell_api.calls.server import ServerCalls
from taskcell_api.calls.tasks import TaskCalls
from taskcell_api.calls.tokens import TokenCalls
from taskcell_api.calls.uploads import UploadCalls
from taskcell_api.calls.webhooks import Webhooks
from taskcell_api.transport.carriers import AsyncCarrier, BlockingCarrier, finish
from taskcell_api.transport.connection import C
from taskcell_api.transport.endpoint import Endpoint
from taskcell_api.transport.messages import path_of
from taskcell_api.transport.remote_connection import PATIENCE
from taskcell_api.wire import ServerInfo, State, TaskView

if TYPE_CHECKING:
    from taskcell.core.visits import Visit
    from taskcell_api.sandboxes import Sandbox, Sandboxes
    from taskcell_api.sandboxes.async_pipe import AsyncPipe
    from taskcell_api.sandboxes.async_sandbox import AsyncSandbox
    from taskcell_api.sandboxes.pipe import BlockingPipe

__all__ = ["AsyncClient", "BatchTask", "Client", "ServerInfo", "State", "TaskView"]


class _Client(
    TaskCalls[C],
    BatchCalls[C],
    RunCalls[C],
    OversightCalls[C],
    UploadCalls[C],
    TokenCalls[C],
    FollowUpCalls[C],
    SearchCalls[C],
    ServerCalls[C],
    ConsoleCalls[C],
):
    _carrier: type[C]

    def __init__(
        self,
        home: Home | None = None,
        notify: Callable[[str], None] = lambda _: None,
        token: SecretStr | None = None,
        url: str | None = None,
        *,
        ca: Path | None = None,
        insecure_http: bool = False,
        patience: float = PATIENCE,
    ) -> None:
        """Talks to the home's local server, and starts it at the first request that needs it.

        With `url` and `token`, it talks to the fleet or server at that address instead, and starts none. `ca`
        is trusted beside the system's authorities, and a call rides out `patience` seconds of trouble.

        `notify` is given warnings for the user, such as that a busy server runs older code. With no `token`,
        the caller is a machine. A call's `prompted` says that a person has just confirmed the request on this
        process's terminal; the server records that claim, beside what it could see of it.
        """
        endpoint = Endpoint(url, token.get_secret_value() if token else None, ca, insecure_http, patience)
        super().__init__(endpoint.connect(self._carrier(), notify, home))

    @classmethod
    def from_environment(
        cls, notify: Callable[[str], None] = lambda _: None, *, patience: float = PATIENCE
    ) -> Self:
        """TASKCELL_PATIENCE wins over `patience`."""
        found = Endpoint.from_environment(patience)
        token = SecretStr(found.token) if found.token else None
        return cls(
            None,
            notify,
            token,
            found.url,
            ca=found.ca,
            insecure_http=found.insecure_http,
            patience=found.patience,
        )

    @property
    def url(self) -> str | None:
        """Of the fleet or server elsewhere. None for the local server."""
        return str(self._connection.address()) if self._connection.remote else None

    @property
    def is_remote(self) -> bool:
        return self._connection.remote

    @property
    def hosts(self) -> Hosts[C]:
        return Hosts(self._connection)

    @property
    def images(self) -> Images[C]:
        return Images(self._connection)

    @property
    def projects(self) -> Projects[C]:
        return Projects(self._connection)

    @property
    def secrets(self) -> Secrets[C]:
        return Secrets(self._connection)

    @property
    def policies(self) -> Policies[C]:
        return Policies(self._connection)

    @property
    def webhooks(self) -> Webhooks[C]:
        return Webhooks(self._connection)

    @call
    async def close(self) -> None:
        await self._connection.close()


# Each method below imports WebSockets when it is first used, since most commands can do without.


class Client(_Client[BlockingCarrier]):
    """Its methods block, and any thread may call them."""

    _carrier = BlockingCarrier

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def sandboxes(self) -> "Sandboxes[BlockingCarrier, Sandbox]":
        from taskcell_api.sandboxes import Sandbox, Sandboxes

        return Sandboxes(self._connection, Sandbox)

    def visit(self, task: str, visit: "Visit") -> "BlockingPipe":
        """Enter a sandbox, or a running task's guest. Returns when the host is ready; close it to leave."""
        from taskcell_api.sandboxes.pipe import open_pipe

        return finish(open_pipe(self._connection, f"{path_of(task)}/visit", visit))

    def ssh(self, task: str) -> "BlockingPipe":
        """A pipe whose DATA is an SSH connection, which ends on the host."""
        from taskcell_api.sandboxes.pipe import open_pipe

        return finish(open_pipe(self._connection, f"{path_of(task)}/ssh", None))


class AsyncClient(_Client[AsyncCarrier]):
    """Its methods are awaited on one asyncio loop. Those that `Client` iterates over take `async for`."""

    _carrier = AsyncCarrier

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def sandboxes(self) -> "Sandboxes[AsyncCarrier, AsyncSandbox]":
        from taskcell_api.sandboxes import Sandboxes
        from taskcell_api.sandboxes.async_sandbox import AsyncSandbox

        return Sandboxes(self._connection, AsyncSandbox)

    async def visit(self, task: str, visit: "Visit") -> "AsyncPipe":
        """Enter a sandbox, or a running task's guest. Returns when the host is ready; close it to leave."""
        from taskcell_api.sandboxes.async_pipe import open_pipe

        return await open_pipe(self._connection, f"{path_of(task)}/visit", visit)

    async def ssh(self, task: str) -> "AsyncPipe":
        """A pipe whose DATA is an SSH connection, which ends on the host."""
        from taskcell_api.sandboxes.async_pipe import open_pipe

        return await open_pipe(self._connection, f"{path_of(task)}/ssh", None)
