"""The connection to the local server, through its starts, idle exits, upgrades and crashes."""

import json
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import httpx

from taskcell.core.errors import Conflict, TaskcellError
from taskcell_api.transport.address import Address
from taskcell_api.transport.carriers import BlockingCarrier, finish
from taskcell_api.transport.connection import SLOW, C, Connection
from taskcell_api.transport.inheritance import code_stamp, network_stamp, settings_stamp
from taskcell_api.transport.local_server import LocalServer
from taskcell_api.transport.messages import Request
from taskcell_api.transport.patience import Interrupted, Patience, Throttled, Unavailable

_TRIES = 5


class LocalConnection(Connection[C]):
    remote = False

    def __init__(
        self, carrier: C, notify: Callable[[str], None], token: str | None, server: LocalServer
    ) -> None:
        super().__init__(carrier, notify, token)
        self._token = token
        self._server = server
        self._checked = False

    async def close(self) -> None:
        await super().close()
        self._server.close()

    def address(self) -> Address:
        return Address("taskcell", unix=self._server.address)

    def patience(self) -> Patience:
        return Patience(math.inf, tries=_TRIES)

    async def info(self) -> bytes | None:
        if self._server.pid() is not None:
            with suppress(Interrupted):
                async with await self._exchange(Request("GET", "/server")) as reply:
                    return await reply.whole()
        return None

    async def ensure_server(self, *, with_my_settings: bool = False) -> None:
        if with_my_settings or not self._checked:
            await self._replace_if_stale(with_my_settings)
            self._checked = True
        if not self._server.is_listening():
            await self.carrier.offload(self._server.start)

    async def shutdown(self, *, if_idle: bool = False) -> bool:
        return await self.carrier.offload(partial(self._stop, if_idle))

    @asynccontextmanager
    async def explaining(self) -> AsyncIterator[None]:
        pid = self._server.pid()
        try:
            async with super().explaining():
                yield
        except Throttled as error:  # its user can see why, and need not be kept waiting
            raise TaskcellError(str(error)) from None
        except Unavailable as error:
            if "is stopping" not in str(error):  # a full disk or a locked database, which it will outlive
                raise Interrupted(str(error)) from None
            if pid is not None:
                await self.carrier.offload(partial(self._server.wait_until_gone, pid))
            raise Interrupted("the local server keeps stopping; try again") from None

    def explain(self, error: httpx.TransportError) -> TaskcellError:
        log = self._server.log
        if isinstance(error, httpx.TimeoutException):
            return TaskcellError(
                f"the local server does not answer; see {log}, or kill process {self._server.pid()}"
            )
        return Interrupted(f"lost the local server ({error}); see {log}")

    def _silence(self, request: Request) -> float:
        return 30 if request.path.startswith("/server") else SLOW

    def _stop(self, if_idle: bool) -> bool:
        """Blocks, so it asks over a connection of its own."""
        pid = self._server.pid()
        if pid is None:
            return False
        own = LocalConnection(BlockingCarrier(), self.notify, self._token, self._server)
        try:
            # One that is still starting cannot be asked yet, and one that is stopping need not be.
            self._server.wait_for(
                lambda: self._server.pid() != pid or finish(own._ask_to_stop(if_idle)), "answer"
            )
        finally:
            finish(own.carrier.close())
        self._server.wait_until_gone(pid)
        return True

    async def _ask_to_stop(self, if_idle: bool) -> bool:
        with suppress(Interrupted):
            async with await self._exchange(Request("POST", "/server/shutdown", {"if_idle": int(if_idle)})):
                return True
        return False

    async def _replace_if_stale(self, with_my_settings: bool) -> None:
        info = json.loads(await self.info() or "{}")
        if not info.get("replaceable"):
            return
        if not self._checked and info["code"] != await self.carrier.offload(code_stamp):
            difference = "runs another version of taskcell"
        elif with_my_settings and info["settings"] != settings_stamp(self._server.home):
            difference = (
                "was started with another TASKCELL_CACHE, TASKCELL_DRIVER, TASKCELL_POOL or TASKCELL_MAX_*"
            )
        else:
            if with_my_settings and info.get("network") != network_stamp(self._server.home):
                # Worth no warning if it is busy: a task brings these along, and only an image build does not.
                with suppress(Conflict):
                    await self.shutdown(if_idle=True)
            return
        try:
            await self.shutdown(if_idle=True)
        except Conflict:
            self.notify(
                f"the local server {difference}, and stays as it is while it is busy; "
                "`taskcell down` ends its tasks and lets a new one start"
            )
