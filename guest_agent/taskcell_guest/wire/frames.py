"""Frames, and a parser for them that does no I/O.

A frame is a header and a payload, set between two boundaries. A serial port has no connections: after a
restore it may still hold half a frame for a host that is gone. A boundary that no payload can imitate lets
the next hello be found whatever came before.

The boundary is long because a search skips ahead by the length of what it looks for, and because a payload
then needs escaping only if it was made to.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from taskcell_guest.wire.backlog import Backlog

MAX_PAYLOAD = 256 * 1024

_STEM = b"\xfc" + b"\xfe" * 30  # its first byte is not repeated, so no two of it overlap
BOUNDARY, _ESCAPED_STEM = _STEM + b"\xfb", _STEM + b"\xfd"
# The stream, the payload's length as sent, whether it has escapes, and the kind. No stem can span those two.
_HEADER = struct.Struct(">II?B")
MAX_ENCODED = _HEADER.size + MAX_PAYLOAD + MAX_PAYLOAD // len(_STEM) + len(BOUNDARY)


class ProtocolError(Exception):
    """The peer sent what no correct peer would."""


class Kind(IntEnum):
    HELLO = 1  # the version stands in the stream's place; payload: the host's nonce, which the guest echoes
    OPEN = 2  # payload: the service's name, NUL, its arguments
    DATA = 3
    CREDIT = 4  # payload: how many more bytes may be sent, in four bytes
    EOF = 5  # the sender will write no more, but still reads
    CLOSE = 6  # the sender will neither write nor read; payload: why, if something went wrong


@dataclass(frozen=True)
class Frame:
    kind: Kind
    stream: int
    payload: bytes = b""

    def __bytes__(self) -> bytes:
        return b"".join(self.encode())

    def encode(self) -> tuple[bytes, ...]:
        """In parts, so that a large payload need not be copied."""
        if len(self.payload) > MAX_PAYLOAD:
            raise ValueError(f"{len(self.payload)} bytes do not fit in a frame of {MAX_PAYLOAD}")
        sent = self.payload.replace(_STEM, _ESCAPED_STEM)
        header = _HEADER.pack(self.stream, len(sent), len(sent) > len(self.payload), self.kind)
        return BOUNDARY + header, sent, BOUNDARY


@dataclass(frozen=True)
class Noise:
    """Bytes that are no frame. Expected before a hello, and fatal after it."""

    why: str


class Parser:
    """Takes bytes in any portions, never raises, and holds at most `MAX_ENCODED` of them."""

    def __init__(self) -> None:
        self._partial = Backlog()  # all since the last boundary
        self._tail = b""  # of the bytes so far, in which a boundary may have begun
        self._skipping = False

    @property
    def held(self) -> int:
        return self._partial.size

    def feed(self, data: bytes) -> list[Frame | Noise]:
        found: list[Frame | Noise] = []
        view, start = memoryview(data), 0
        for end in self._boundaries(data):
            if (size := self._partial.size + end - start) and not self._skipping:
                self._partial.add(view[start : max(end, 0)])
                found.append(_decode(self._partial, size))
            self._partial.clear()
            self._skipping = False
            start = end + len(BOUNDARY)
        if not self._skipping:
            self._partial.add(view[start:])
        if self._partial.size > MAX_ENCODED:
            found.append(Noise("a frame is too long"))
            self._partial.clear()
            self._skipping = True
        return found

    def _boundaries(self, data: bytes) -> Iterator[int]:
        """Where each starts: below zero, if it began in an earlier portion."""
        if (at := (self._tail + data[: len(_STEM)]).find(BOUNDARY)) >= 0:
            yield at - len(self._tail)
        self._tail = (self._tail + data[-len(_STEM) :])[-len(_STEM) :]
        at = -len(BOUNDARY)
        while (at := data.find(BOUNDARY, at + len(BOUNDARY))) >= 0:
            yield at


def _decode(encoded: Backlog, size: int) -> Frame | Noise:
    if size < _HEADER.size:
        return Noise("a frame has no header")
    stream, length, escaped, kind = _HEADER.unpack(encoded.take(_HEADER.size))
    payload = encoded.take(size - _HEADER.size)
    if escaped:
        payload = payload.replace(_ESCAPED_STEM, _STEM)
    if length != size - _HEADER.size or len(payload) > MAX_PAYLOAD:
        return Noise("a frame has the wrong length")
    try:
        return Frame(Kind(kind), stream, payload)
    except ValueError:
        return Noise(f"a frame is of unknown kind {kind}")
