"""The web console."""

from collections.abc import Mapping

from pydantic import SecretStr

from taskcell.core.errors import BadInput
from taskcell_api.calls.binding import Calls, call
from taskcell_api.calls.tasks import settings_for
from taskcell_api.transport.connection import C
from taskcell_api.transport.messages import Request
from taskcell_api.wire import ConsoleLink


class ConsoleCalls(Calls[C]):
    @call
    async def console_link(
        self,
        credentials: Mapping[str, SecretStr] | None = None,
        environment: Mapping[str, str] | None = None,
        *,
        port: int | None = None,
        attended: bool = False,
    ) -> ConsoleLink:
        """A link that signs one browser in as this client. Only a local server takes a `port`.

        What that browser submits or accepts gets `credentials` and `environment`, as `submit` takes them.
        `attended` says that a person is at this process's terminal, and counts as `prompted` does.
        """
        connection = self._connection
        if connection.remote and port is not None:
            raise BadInput(f"the console is at {connection.address()}, as the API is; leave out --port")
        await connection.ensure_server(with_my_settings=True)
        fields = {
            "origin": str(connection.address()) if connection.remote else None,
            "port": port,
            "attended": attended,
            "credentials": {name: value.get_secret_value() for name, value in (credentials or {}).items()},
            "settings": await settings_for(connection, environment),
        }
        return await connection.ask(ConsoleLink, Request("POST", "/console-links", fields=fields))
