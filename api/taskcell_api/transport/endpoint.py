"""Which server a client talks to, and as whom."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeVar

from taskcell.core.errors import BadInput
from taskcell.core.home import Home
from taskcell_api.transport.address import address_of
from taskcell_api.transport.carriers import Carrier
from taskcell_api.transport.connection import Connection
from taskcell_api.transport.local_connection import LocalConnection
from taskcell_api.transport.local_server import LocalServer
from taskcell_api.transport.remote_connection import PATIENCE, RemoteConnection

_C = TypeVar("_C", bound=Carrier)


@dataclass(frozen=True)
class Endpoint:
    """With no `url`, it is the home's local server."""

    url: str | None
    token: str | None = field(repr=False)
    ca: Path | None
    insecure_http: bool
    patience: float

    @classmethod
    def from_environment(cls, patience: float = PATIENCE) -> Self:
        token = os.environ.get("TASKCELL_TOKEN", "").strip()
        if not re.fullmatch(r"[!-~]{0,256}", token):
            raise BadInput("TASKCELL_TOKEN does not hold a token; copy the token again, or unset it")
        ca, chosen = os.environ.get("TASKCELL_CA"), os.environ.get("TASKCELL_PATIENCE")
        return cls(
            url=os.environ.get("TASKCELL_URL"),
            token=token or None,
            ca=Path(ca) if ca else None,
            insecure_http=os.environ.get("TASKCELL_INSECURE_HTTP") == "1",
            patience=_seconds(chosen) if chosen else patience,
        )

    def connect(self, carrier: _C, notify: Callable[[str], None], home: Home | None = None) -> Connection[_C]:
        if not self.url:
            return LocalConnection(carrier, notify, self.token, LocalServer(home or Home.from_environment()))
        address = address_of(self.url, self.ca, insecure_http=self.insecure_http)
        return RemoteConnection(carrier, notify, self.token, address, self.patience, home)


def _seconds(patience: str) -> float:
    from taskcell.core.units import parse_duration

    try:
        return parse_duration(patience)
    except ValueError as error:
        raise BadInput(f"TASKCELL_PATIENCE: {error}") from None
