"""Where a server listens, and whether a token may be sent there."""

import ipaddress
import re
import ssl
from dataclasses import dataclass
from pathlib import Path

from taskcell.core.errors import BadInput

_URL = re.compile(
    r"(?P<scheme>https?)://(?P<host>[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63}){0,20}\.?|\[[0-9a-f:.]{2,45}\])"
    r"(?::(?P<port>[1-9][0-9]{0,4}))?(?:/v1)?/?",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class Address:
    host: str
    port: int = 80
    tls: ssl.SSLContext | None = None
    unix: str | None = None  # a socket's path, which is dialled in place of the host and port

    def __str__(self) -> str:
        return self.url("http")

    def url(self, scheme: str) -> str:
        """`scheme` is `http` or `ws`."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == (443 if self.tls else 80) else f":{self.port}"
        return f"{scheme}{'s' if self.tls else ''}://{host}{port}"


def address_of(url: str, ca: Path | None, *, insecure_http: bool) -> Address:
    found = _URL.fullmatch(url.strip())
    if found is None or int(found["port"] or 0) > 65535 or not _is_host(found["host"]):
        # The URL is not quoted, in case it has a login.
        raise BadInput("TASKCELL_URL must be https://HOST or https://HOST:PORT, with no login, path or query")
    host = found["host"].lower().strip("[]")
    if found["scheme"].lower() == "https":
        return Address(host, int(found["port"] or 443), _trusting(ca))
    if host == "localhost":
        host = "127.0.0.1"  # whatever a resolver would say
    if not (insecure_http or _is_loopback(host)):
        raise BadInput(
            "TASKCELL_URL is plain http, so your token and keys would cross the network in the clear; use "
            "https, tunnel it with `ssh -L PORT:127.0.0.1:PORT HOST`, or set TASKCELL_INSECURE_HTTP=1"
        )
    return Address(host, int(found["port"] or 80))


def _trusting(ca: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if ca is not None:
        try:
            context.load_verify_locations(ca)
        except ssl.SSLError:
            raise BadInput(f"TASKCELL_CA names {ca}, which is not a file of PEM certificates") from None
        except OSError as error:
            raise BadInput(f"TASKCELL_CA names {ca}, which cannot be read: {error.strerror}") from None
    return context


def _is_host(host: str) -> bool:
    """One that looks like an address must be one."""
    try:
        if host.startswith("["):
            ipaddress.IPv6Address(host.strip("[]"))
        elif re.fullmatch(r"[0-9.]+", host):
            ipaddress.IPv4Address(host)
    except ValueError:
        return False
    return True


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
