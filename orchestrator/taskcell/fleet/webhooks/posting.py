"""One try at a delivery. Of the reply only the status and `Retry-After` count, and its body is never read."""

import asyncio
import os
import re
import socket
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass

import httpx

from taskcell.core.errors import TaskcellError
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.webhooks.outbox import Claim
from taskcell.fleet.webhooks.signing import decrypted, signed_headers
from taskcell.gateway.upstream import proxy_for

_HEADERS = {"content-type": "application/json", "user-agent": "taskcell"}
_LONGEST_PAUSE = 3600  # seconds that a receiver can ask for


@dataclass(frozen=True)
class Reply:
    """`trouble` is None if the event was taken. It quotes neither the reply nor the URL."""

    status: int | None
    trouble: str | None
    pause: int = 0  # seconds that the receiver asked for


async def post(claim: Claim, vault: Vault, trusted: Callable[[], ssl.SSLContext], timeout: float) -> Reply:
    try:
        secret = decrypted(vault, claim.webhook, claim.ciphertext)
    except TaskcellError:
        return Reply(
            None, "its secret was encrypted under another key; restore that, or make the webhook anew"
        )
    headers = _HEADERS | signed_headers(secret, claim.delivery, int(time.time()), claim.body)
    try:
        request = httpx.Request("POST", claim.url, headers=headers, content=claim.body)
        url = request.url
        proxy = proxy_for(
            url.scheme, url.host, url.port or (443 if url.scheme == "https" else 80), os.environ
        )
        tls = trusted() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # A bare transport follows no redirect, keeps no cookie and logs no URL.
        async with asyncio.timeout(timeout), httpx.AsyncHTTPTransport(tls, proxy=proxy) as transport:
            response = await transport.handle_async_request(request)
            await response.aclose()
    except TimeoutError:
        return Reply(None, f"no reply within {timeout:g} s")
    except Exception as error:  # whatever a URL or a reply provokes, it must count as a try
        return Reply(None, _cause(error))
    status = response.status_code
    if response.is_success:
        return Reply(status, None)
    if 300 <= status < 400:
        return Reply(status, "the receiver redirects, which is never followed; register the final URL")
    asked = response.headers.get("retry-after", "")
    pause = min(int(asked), _LONGEST_PAUSE) if re.fullmatch("[0-9]{1,9}", asked) else 0
    return Reply(status, f"the receiver answered {status}", pause)


def _cause(error: BaseException) -> str:
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its certificate is not trusted ({cause.verify_message}); SSL_CERT_FILE can name a CA"
        if isinstance(cause, ssl.SSLError):
            return "TLS failed; check that the receiver speaks https on that port"
        if isinstance(cause, socket.gaierror):
            return "its host name does not resolve"
        if isinstance(cause, OSError) and cause.errno:
            return f"the connection failed: {os.strerror(cause.errno)}"
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, httpx.RemoteProtocolError):
        return "the reply was missing, not HTTP, or had too many headers"
    return f"the request failed with {type(error).__name__}"
