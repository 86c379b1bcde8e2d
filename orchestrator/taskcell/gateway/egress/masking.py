"""Keeping secrets out of replies.

A secret becomes as many asterisks as it had bytes, so Content-Length stays true. Bytes are held back only
while they could be the start of one, which the blank line that ends an event never is.
"""

import base64
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from taskcell.gateway.egress.endings import Failed
from taskcell.gateway.egress.pipes import PIECE

_SHORTEST_BASE64 = 6  # characters; fewer would turn up in any data


def spellings(secret: bytes) -> frozenset[bytes]:
    """As it stands, in JSON, and in base64 at any offset; and each of those as a URL would carry it."""
    in_json = json.dumps(secret.decode(errors="replace"))[1:-1].encode()
    forms = {secret, in_json, base64.b64encode(secret)}
    for offset in range(3):
        # The characters at each end also depend on the secret's neighbours.
        core = base64.b64encode(bytes(offset) + secret)[
            (offset * 4 + 2) // 3 : (offset + len(secret)) * 4 // 3
        ]
        if len(core) >= _SHORTEST_BASE64:
            forms |= {core, core.translate(bytes.maketrans(b"+/", b"-_"))}
    quoted = {text for form in forms for text in (quote(form), quote(form, safe=""), quote_plus(form))}
    quoted |= {re.sub("%..", lambda escape: escape[0].lower(), text) for text in quoted}
    forms |= {form.replace(b"/", rb"\/") for form in forms}
    return frozenset(forms | {text.encode() for text in quoted}) - {b""}


class Mask:
    """For one stream at a time. However the stream is split, the output is the same."""

    def __init__(self, forms: Iterable[bytes]) -> None:
        self._forms = tuple(forms)
        self._held = b""
        self._held_masked = b""

    def whole(self, data: bytes) -> bytes:
        return self._cover(data, data)

    def feed(self, data: bytes) -> bytes:
        if not self._forms:
            return data
        raw = self._held + data
        masked = self._cover(raw, self._held_masked + data)
        cut = min(_unfinished(raw, form) for form in self._forms)
        self._held, self._held_masked = raw[cut:], masked[cut:]
        return masked[:cut]

    def flush(self) -> bytes:
        rest, self._held, self._held_masked = self._held_masked, b"", b""
        return rest

    def _cover(self, raw: bytes, shown: bytes) -> bytes:
        found = [form for form in self._forms if form in raw]
        if not found:
            return shown
        covered = bytearray(shown)
        for form in found:
            start = -1
            while (start := raw.find(form, start + 1)) >= 0:
                covered[start : start + len(form)] = b"*" * len(form)
        return bytes(covered)


def _unfinished(data: bytes, form: bytes) -> int:
    """Where the longest end of `data` that could grow into `form` starts."""
    start = max(len(data) - len(form), -1)
    while (start := data.find(form[0], start + 1)) >= 0:
        if form.startswith(data[start:]):
            return start
    return len(data)


class Inflater:
    """For a server that compresses although it was asked not to."""

    def __init__(self, encoding: bytes) -> None:
        if encoding not in (b"gzip", b"x-gzip", b"deflate"):
            raise Failed("its reply is in an encoding that cannot be searched for secrets")
        self._zlib = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with either header
        self._begun = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        piece, self._begun = b"", True
        while data or len(piece) == PIECE:
            if self._zlib.eof:  # gzip may have several members
                self._zlib = zlib.decompressobj(zlib.MAX_WBITS | 32)
            try:
                piece = self._zlib.decompress(data, PIECE)
            except zlib.error:
                raise Failed("its reply does not decompress") from None
            data = self._zlib.unused_data if self._zlib.eof else self._zlib.unconsumed_tail
            yield piece
            if self._zlib.eof and not data:
                return

    def finish(self) -> None:
        if self._begun and not self._zlib.eof:
            raise Failed("its compressed reply is cut short")


class FrameMask:
    """Masks a server's WebSocket messages, which it may split anywhere into frames (RFC 6455 section 5).

    Each piece goes on as a fragment of its own, so no message is ever held whole.
    """

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._buffer = bytearray()
        self._opcode = 0  # of the next fragment that we send
        self._left = 0  # of the present data frame's payload
        self._final = False

    def feed(self, data: bytes) -> bytes:
        self._buffer += data
        frames = []
        while frame := self._payload() if self._left and self._buffer else self._head():
            frames.append(frame)
        return b"".join(frames)

    def _head(self) -> bytes:
        if len(self._buffer) < 2:
            return b""
        first, size = self._buffer[:2]
        control = first & 0x08
        if first & 0x70 or size > (125 if control else 127):
            raise Failed("its WebSocket frames are compressed, masked or malformed")
        end = 2 + (size if control else {126: 2, 127: 8}.get(size, 0))
        if len(self._buffer) < end:
            return b""
        rest = bytes(self._buffer[2:end])
        del self._buffer[:end]
        if control:
            return _frame(first, self._mask.whole(rest))
        self._opcode = first & 0x0F or self._opcode
        self._final, self._left = bool(first & 0x80), int.from_bytes(rest) if rest else size
        return self._payload()

    def _payload(self) -> bytes:
        piece = bytes(self._buffer[: self._left])
        del self._buffer[: len(piece)]
        self._left -= len(piece)
        opcode, self._opcode = self._opcode, 0
        if self._final and not self._left:
            return _frame(0x80 | opcode, self._mask.feed(piece) + self._mask.flush())
        return _frame(opcode, self._mask.feed(piece))


def _frame(first: int, payload: bytes) -> bytes:
    if (size := len(payload)) < 126:
        return bytes([first, size]) + payload
    code, width = (126, 2) if size < 1 << 16 else (127, 8)
    return bytes([first, code]) + size.to_bytes(width) + payload
