"""This process's own descriptors, for a guest's byte streams. Unbuffered, so a thread may be left reading."""

import codecs
import errno
import os
import select
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from taskcell.core.text import printable
from taskcell_api.sandboxes.process import Sink

STDIN, STDOUT, STDERR = range(3)


def read(size: int) -> bytes:
    while True:
        try:
            return os.read(STDIN, size)
        except BlockingIOError:  # whoever shares the descriptor may have made it non-blocking
            select.select([STDIN], [], [])
        except OSError as error:
            if error.errno not in (errno.EBADF, errno.EIO, errno.ECONNRESET):  # as good as its end
                raise
            return b""


def write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


@contextmanager
def output(descriptor: int, *, raw: bool = False) -> Iterator[Sink]:
    """Unless `raw`, whatever a terminal would obey is spelt out on one. Elsewhere, bytes pass as they are."""
    if raw or not os.isatty(descriptor):
        yield partial(write, descriptor)
        return
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def show(data: bytes, final: bool = False) -> None:
        write(descriptor, printable(decoder.decode(data, final)).encode())

    yield show
    show(b"", final=True)
