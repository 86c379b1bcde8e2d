"""Which user is at the other end of a TCP connection within this machine, by the kernel's tables."""

import socket
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

Endpoint = tuple[str, int]  # an IPv4 address and a port

TABLE = Path("/proc/net/tcp")

_TABLES = ((TABLE, b""), (Path("/proc/net/tcp6"), bytes(10) + b"\xff\xff"))  # each with an address's prefix
_ESTABLISHED = "01"
_READINGS = 3  # a table that changes while it is read can skip a row


def owner_of(peer: Endpoint | None, own: Endpoint) -> int | None:
    """The uid that made the peer's socket, or None if that is not open. Blocks."""
    if peer is None:  # it was reset before it was accepted
        return None
    for table, prefix in _TABLES * _READINGS:
        with suppress(OSError), table.open() as rows:
            if (uid := _find(rows, _spelled(peer, prefix), _spelled(own, prefix))) is not None:
                return uid
    return None


def _find(rows: Iterable[str], local: str, remote: str) -> int | None:
    for row in rows:
        fields = row.split()
        # A socket that has been closed is listed as root's, whoever made it.
        if fields[1:4] == [local, remote, _ESTABLISHED] and fields[9] != "0":
            return int(fields[7])
    return None


def _spelled(endpoint: Endpoint, prefix: bytes) -> str:
    words = struct.iter_unpack("=I", prefix + socket.inet_aton(endpoint[0]))
    return "".join(f"{word:08X}" for (word,) in words) + f":{endpoint[1]:04X}"
