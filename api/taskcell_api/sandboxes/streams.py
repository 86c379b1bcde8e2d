"""A connection that one thread may read while another writes, with or without TLS."""

import socket
import ssl
import threading
from contextlib import suppress

from taskcell.core.units import KIB
from taskcell_api.transport.address import Address
from taskcell_api.transport.connection import CONNECTING

_READ = 256 * KIB


class Stream:
    """Writers must take turns. Every method raises `OSError`."""

    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected

    def write(self, data: bytes) -> None:
        self.socket.sendall(data)

    def read(self) -> bytes:
        """Empty at the end."""
        return self.socket.recv(_READ)


class _TlsStream(Stream):
    """OpenSSL's state is for one thread at a time, so it works on buffers, and never waits itself."""

    def __init__(self, connected: socket.socket, context: ssl.SSLContext, host: str) -> None:
        super().__init__(connected)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._using_tls = threading.Lock()
        while not self._has_shaken_hands():
            super().write(self._outgoing.read())
            if not (data := super().read()):
                raise ConnectionResetError("the connection ended in the TLS handshake")
            self._incoming.write(data)

    def write(self, data: bytes) -> None:
        with self._using_tls:
            self._tls.write(data)
            records = self._outgoing.read()  # after any that the handshake or a read left to be sent
        super().write(records)

    def read(self) -> bytes:
        while True:
            with self._using_tls, suppress(ssl.SSLWantReadError):
                return self._tls.read(_READ)
            if not (records := super().read()):
                return b""
            with self._using_tls:
                self._incoming.write(records)

    def _has_shaken_hands(self) -> bool:
        with suppress(ssl.SSLWantReadError):
            self._tls.do_handshake()
            return True
        return False


def dial(address: Address) -> Stream:
    if address.unix:
        connected = socket.socket(socket.AF_UNIX)
    else:
        connected = socket.create_connection((address.host, address.port), CONNECTING)
    try:
        if address.unix:
            connected.connect(address.unix)
        else:
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return _TlsStream(connected, address.tls, address.host) if address.tls else Stream(connected)
    except BaseException:
        connected.close()
        raise
