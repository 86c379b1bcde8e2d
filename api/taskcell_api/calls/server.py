"""What concerns the whole server or fleet."""

from taskcell.fleet.monitoring.views import Health, Readiness
from taskcell.fleet.views import GcReport
from taskcell_api.calls.binding import Calls, call
from taskcell_api.transport.connection import C
from taskcell_api.transport.messages import Request, error_of, parse
from taskcell_api.wire import ServerInfo


class ServerCalls(Calls[C]):
    @call
    async def key(self) -> str:
        """The public key that verifies the server's bundles, as PEM."""
        return (await self._connection.fetch(Request("GET", "/key"))).decode()

    @call
    async def keys(self) -> str:
        """Every key that the server or fleet vouches for, as PEM."""
        return (await self._connection.fetch(Request("GET", "/keys"))).decode()

    @call
    async def ssh_key(self) -> str:
        """The public host key of SSH connections, as one line."""
        return (await self._connection.fetch(Request("GET", "/ssh-key"))).decode().strip()

    @call
    async def gc(self, bundles_older_than: float | None = None, *, dry_run: bool = False) -> GcReport:
        """The age is in seconds; by default, the operator's `retention`. Repeat while it says `more`."""
        fields = {"bundles_older_than": bundles_older_than, "dry_run": dry_run}
        # A repeat would not name what the first had removed.
        request = Request("POST", "/gc", fields=fields, shown_by=None if dry_run else "gc --dry-run")
        return await self._connection.ask(GcReport, request)

    @call
    async def health(self) -> Health:
        return await self._connection.ask(Health, Request("GET", "/health"))

    @call
    async def readiness(self) -> Readiness:
        """Of the one node that answers. One that is not ready raises nothing."""

        async def once() -> Readiness:
            async with await self._connection.open(
                Request("GET", "/health/ready", also_answers=503)
            ) as reply:
                body = await reply.whole()
            if reply.status == 503 and reply.headers.get("Content-Type") != "application/json":
                raise error_of(reply.status, body)  # a proxy's own, or a server that is stopping
            return parse(Readiness, body)

        return await self._connection.persist(once)

    @call
    async def metrics(self) -> str:
        """In Prometheus's text format."""
        return (await self._connection.fetch(Request("GET", "/metrics"))).decode()

    @call
    async def openapi(self) -> str:
        """The description of the API, as JSON."""
        return (await self._connection.fetch(Request("GET", "/openapi.json"))).decode()

    @call
    async def server(self) -> ServerInfo | None:
        """The server that is running now, which for a fleet is None. Starts none."""
        info = await self._connection.info()
        return None if info is None else parse(ServerInfo, info)

    @call
    async def shutdown(self) -> bool:
        """Cancel unfinished tasks, and return once the local server is gone. False if there was none."""
        return await self._connection.shutdown()
