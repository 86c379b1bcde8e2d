"""A fleet's workers."""

from collections.abc import Sequence

from taskcell.fleet.views import HostPage, HostView
from taskcell_api.calls.binding import Calls, call
from taskcell_api.transport.connection import C
from taskcell_api.transport.messages import Request, named


class Hosts(Calls[C]):
    """For admins. A host goes by its name or its id."""

    @call
    async def list(self) -> Sequence[HostView]:
        request = Request("GET", "/hosts", {"limit": 200})
        return await self._connection.every(HostPage, request, lambda page: page.hosts)

    @call
    async def get(self, host: str) -> HostView:
        return await self._connection.ask(HostView, Request("GET", _path(host)))

    @call
    async def drain(self, host: str) -> HostView:
        """It takes no more work. Returns at once, and its runs go on."""
        return await self._connection.ask(HostView, Request("POST", f"{_path(host)}/drain"))

    @call
    async def wait_until_drained(self, host: str) -> HostView:
        """Returns once it is no longer `draining` or `stopping`, whatever it is then."""
        request = Request("GET", _path(host))
        while (view := await self._connection.ask(HostView, request)).state in ("draining", "stopping"):
            await self._connection.carrier.sleep(1)
        return view

    @call
    async def resume(self, host: str) -> HostView:
        return await self._connection.ask(HostView, Request("POST", f"{_path(host)}/resume"))

    @call
    async def remove(self, host: str, *, distrust: bool = False) -> HostView:
        """One that has stopped. `distrust` takes a live one too, and withdraws its keys for good."""
        request = Request("DELETE", _path(host), {"distrust": int(distrust)}, shown_by="host list")
        return await self._connection.ask(HostView, request)


def _path(host: str) -> str:
    return named("hosts", host, r"[0-9a-z-]{1,64}", "`taskcell host list` shows the hosts")
