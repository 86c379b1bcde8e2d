"""Reaching a server the way that the host's own tools would: through its proxy, trusting its CAs."""

import ipaddress
import os
import ssl
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

import httpx

from taskcell.core.authorities import CA_FILE_VARIABLES

# A reasoning model may say nothing for minutes. Node's fetch gives up after 300 s, and we should be first.
_TIMEOUT = httpx.Timeout(280, connect=15, write=120)


def client_for(url: str, environment: Mapping[str, str] = os.environ) -> httpx.AsyncClient:
    """Blocks while it loads certificates. The client follows no redirect, which would carry a key along."""
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return httpx.AsyncClient(
        verify=trust(environment),
        proxy=proxy_for(parts.scheme, parts.hostname or "", port, environment),
        trust_env=False,
        timeout=_TIMEOUT,
        follow_redirects=False,
    )


def is_loopback(host: str) -> bool:
    host = host.lower().rstrip(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def trust(environment: Mapping[str, str]) -> ssl.SSLContext:
    """Blocks while it loads certificates: certifi's, the system's, and those that the environment names."""
    context = httpx.create_ssl_context(trust_env=False)
    context.load_default_certs()  # where a company adds its own
    for variable in CA_FILE_VARIABLES:
        if os.path.isfile(path := environment.get(variable, "")):
            context.load_verify_locations(path)
    if os.path.isdir(folder := environment.get("SSL_CERT_DIR", "")):
        context.load_verify_locations(capath=folder)
    return context


def proxy_for(scheme: str, host: str, port: int, environment: Mapping[str, str]) -> str | None:
    """The URL of the proxy to go through, if any."""
    url = _setting(f"{scheme}_proxy", environment) or _setting("all_proxy", environment)
    exempt = _setting("no_proxy", environment).lower().replace(",", " ").split()
    # A proxy's loopback is not ours: it would get the key and fail to deliver.
    if not url or is_loopback(host) or any(_exempts(entry, host, port) for entry in exempt):
        return None
    return url if "://" in url else f"http://{url}"


def _setting(name: str, environment: Mapping[str, str]) -> str:
    return environment.get(name, environment.get(name.upper(), "")).strip()


def _exempts(entry: str, host: str, port: int) -> bool:
    name = entry.removesuffix(f":{port}").lstrip("*.").strip("[]")
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(name, strict=False)
    return entry == "*" or host == name or host.endswith(f".{name}")
