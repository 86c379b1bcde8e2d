"""What of an HTTP head goes on to the other side. h11 has parsed it, and will write it anew."""

import re
from dataclasses import dataclass

import h11

from taskcell.gateway.egress.endings import Failed, Refused
from taskcell.gateway.egress.masking import Mask
from taskcell.gateway.egress.secrets import Fields
from taskcell.policy.names import Target

MAX_METHOD = 32

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-connection proxy-authorization proxy-authenticate te trailer upgrade "
    b"http2-settings".split()
)
_FRAMING = frozenset((b"host", b"content-length", b"transfer-encoding"))
# Servers let these replace the method, path or host that the rules matched.
OVERRIDES = frozenset(
    b"x-http-method-override x-http-method x-method-override x-original-url x-rewrite-url "
    b"x-forwarded-host".split()
)
# With these a secret could come back compressed, or a few bytes a reply.
DISGUISES = frozenset(b"accept-encoding range request-range if-range sec-websocket-extensions".split())
_WEBSOCKET = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]

_ABSOLUTE = re.compile(rb"https?://([^/?#]*)(.*)", re.IGNORECASE)
_AUTHORITY = re.compile(rb"(?:\[([0-9A-Fa-f:.]+)\]|([-\w.]+))(?::(\d{1,5}))?")


@dataclass
class Head:
    method: str
    path: str
    query: str  # with its question mark
    host: bytes  # as the client spelt it, which a signature may cover
    fields: Fields  # without Host
    has_body: bool

    def drop(self, names: frozenset[bytes]) -> None:
        self.fields = [field for field in self.fields if field[0].lower().replace(b"_", b"-") not in names]


def request_head(request: h11.Request, target: Target) -> Head:
    """Raises `Refused` unless the request can be read in one way only, as one for `target`."""
    values = {name.lower(): value for name, value in request.headers.raw_items()}
    chunked = b"transfer-encoding" in values
    if request.http_version not in (b"1.0", b"1.1") or len(request.method) > MAX_METHOD:
        raise Refused("the request is not HTTP/1.1 or HTTP/1.0", 400)
    if chunked and (b"content-length" in values or request.http_version == b"1.0"):
        raise Refused("the request's length can be read in two ways", 400)
    host, location = values.get(b"host", str(target).encode()), request.target
    _require_agreement(host, target)
    if absolute := _ABSOLUTE.fullmatch(location):
        _require_agreement(absolute[1], target)
        location = b"/" + absolute[2].removeprefix(b"/")
    if request.method.upper() == b"CONNECT" or not location.startswith(b"/") or b"#" in location:
        raise Refused("the request is not for a path on that host", 400)
    fields = _end_to_end(request, {b"host"})
    if values.get(b"upgrade", b"").lower() == b"websocket":
        fields += _WEBSOCKET
    path, mark, query = location.decode().partition("?")
    has_body = chunked or int(values.get(b"content-length", 0)) > 0
    return Head(request.method.decode(), path, mark + query, host, fields, has_body)


def content_encoding(response: h11.Response) -> bytes:
    codings = (value.lower() for name, value in response.headers if name == b"content-encoding")
    return b",".join(coding for coding in codings if coding not in (b"", b"identity"))


def response_head(
    response: h11.Response | h11.InformationalResponse, mask: Mask | None
) -> h11.Response | h11.InformationalResponse:
    """With a `mask`, it describes the body as it will be once decoded."""
    dropped = {b"transfer-encoding", b"alt-svc"}  # h11 frames the body again; HTTP/3 has no way out
    if any(name.lower() == b"transfer-encoding" for name, _ in response.headers.raw_items()):
        dropped.add(b"content-length")
    if mask:
        if response.status_code == 206:
            raise Failed("it sent part of a reply, which cannot be searched for secrets")
        dropped.add(b"accept-ranges")
        if isinstance(response, h11.Response) and content_encoding(response):
            dropped |= {b"content-encoding", b"content-length"}
    fields, reason = _end_to_end(response, dropped), response.reason
    if mask and mask.whole(text := b"\n".join([reason, *map(b"\n".join, fields)])) != text:
        fields, reason = [(mask.whole(name), mask.whole(value)) for name, value in fields], mask.whole(reason)
    if response.status_code == 101:
        fields += _WEBSOCKET
    return type(response)(status_code=response.status_code, headers=fields, reason=reason)


def _end_to_end(
    message: h11.Request | h11.Response | h11.InformationalResponse, dropped: set[bytes]
) -> Fields:
    fields = message.headers.raw_items()
    named = {
        token.strip()
        for name, value in fields
        if name.lower() == b"connection"
        for token in value.lower().split(b",")
    }
    unwanted = _HOP_BY_HOP | dropped | (named - _FRAMING)
    return [field for field in fields if field[0].lower() not in unwanted]


def _require_agreement(authority: bytes, target: Target) -> None:
    if parts := _AUTHORITY.fullmatch(authority):
        host, port = (parts[1] or parts[2]).decode(), int(parts[3] or target.port)
        if port == target.port and names(host, target):
            return
    raise Refused("the request names another host than the one that was connected to")


def names(host: str, target: Target) -> bool:
    try:
        return host == target.host or Target.parse(host, target.port) == target
    except ValueError:
        return False
