"""The connection to a fleet, or to one server elsewhere."""

import socket
import ssl
from collections.abc import Callable
from contextlib import suppress

import httpx

from taskcell.core.errors import BadInput, NotFound, TaskcellError
from taskcell.core.home import Home
from taskcell_api.transport.address import Address
from taskcell_api.transport.carriers import BlockingCarrier
from taskcell_api.transport.connection import SLOW, C, Connection
from taskcell_api.transport.messages import Request
from taskcell_api.transport.patience import Interrupted, Patience, Unavailable

PATIENCE = 120.0  # seconds; a managed database can take a minute or more to fail over

_READING = 90.0  # seconds; a long poll holds its answer for 60 at most


class RemoteConnection(Connection[C]):
    remote = True

    def __init__(
        self,
        carrier: C,
        notify: Callable[[str], None],
        token: str | None,
        address: Address,
        patience: float,
        home: Home | None,
    ) -> None:
        if token is None:
            raise BadInput(
                "TASKCELL_URL needs TASKCELL_TOKEN; an admin makes one with `taskcell token create`"
            )
        super().__init__(carrier, notify, token)
        self._address = address
        self._patience = patience
        self._token = token
        self.home = home  # where fetched bundles go, if not in the environment's

    def blocking(self) -> "RemoteConnection[BlockingCarrier]":
        """Another connection to the same server, for work that is done in a thread."""
        return RemoteConnection(
            BlockingCarrier(), self.notify, self._token, self._address, self._patience, self.home
        )

    def address(self) -> Address:
        return self._address

    def patience(self) -> Patience:
        return Patience(self._patience, self.notify)

    async def info(self) -> bytes | None:
        with suppress(NotFound):  # a fleet is no one server
            return await self.fetch(Request("GET", "/server"))
        return None

    async def ensure_server(self, *, with_my_settings: bool = False) -> None:
        """Its own operator starts it."""

    async def shutdown(self) -> bool:
        raise BadInput("TASKCELL_URL names a server elsewhere; stop that one there, or unset TASKCELL_URL")

    def explain(self, error: httpx.TransportError) -> TaskcellError:
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            return self._unreachable(error)
        unanswered = isinstance(error, httpx.RemoteProtocolError) and "without sending" in str(error)
        hint = "; if it serves TLS, write https" if unanswered and not self._address.tls else ""
        return Interrupted(f"lost the server at {self._address} ({_said(error)}){hint}")

    def _silence(self, request: Request) -> float:
        return _READING if request.method == "GET" else SLOW

    def _unreachable(self, error: BaseException) -> TaskcellError:
        """Waiting mends neither a certificate nor a name."""
        cause = error
        while not isinstance(cause, ssl.SSLError | socket.gaierror) and (
            deeper := cause.__cause__ or cause.__context__
        ):
            cause = deeper
        if isinstance(cause, ssl.SSLCertVerificationError):
            return TaskcellError(
                f"the certificate of {self._address} is not trusted ({cause.verify_message.rstrip('.')}); "
                "check the name in TASKCELL_URL, and for a private CA set TASKCELL_CA to its PEM file"
            )
        if isinstance(cause, ssl.SSLError) and getattr(cause, "reason", None) in _NOT_TLS:
            return TaskcellError(f"{self._address} does not speak TLS; check TASKCELL_URL's scheme and port")
        if isinstance(cause, socket.gaierror) and cause.errno == socket.EAI_NONAME:
            return TaskcellError(f"there is no host {self._address.host}; check TASKCELL_URL")
        return Unavailable(
            f"cannot reach the server at {self._address} ({_said(error)}); check that it runs there"
        )


_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")  # as OpenSSL before 3.2 and since names it


def _said(error: BaseException) -> str:
    timed_out = isinstance(error, httpx.TimeoutException)
    return str(error).rstrip(".") or ("timed out" if timed_out else "the connection broke")
