"""A link's messages: a byte for the kind, four for the length, and the content.

Arguments and answers are JSON, of the types that `Control` declares. A worker of an older release ignores
an argument that it does not know, and refuses a method.
"""

import asyncio
import struct
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import Any, get_type_hints

from pydantic import JsonValue, TypeAdapter

from taskcell.core.errors import BadInput, Conflict, NotFound, TaskcellError
from taskcell.core.events.base import Entry
from taskcell.core.value import Value
from taskcell.core.visits import Frame
from taskcell.fleet.access.callers import Forbidden
from taskcell.fleet.control import Control
from taskcell.fleet.errors import Unavailable

METHODS = frozenset(name for name in vars(Control) if not name.startswith("_"))

_HEAD = struct.Struct("!BI")
_ERRORS = {
    kind.__name__: kind for kind in (NotFound, Conflict, BadInput, Forbidden, Unavailable, TaskcellError)
}


class Kind(IntEnum):
    CALL = 1
    ITEM = 2  # a batch of entries
    FRAME = 3  # of a visit, in either direction
    ANSWER = 4
    REFUSAL = 5


class Call(Value):
    method: str
    arguments: dict[str, JsonValue]


class Refusal(Value):
    kind: str
    message: str

    @classmethod
    def of(cls, error: TaskcellError) -> "Refusal":
        return cls(
            kind=next(name for name, kind in _ERRORS.items() if isinstance(error, kind)), message=str(error)
        )

    @property
    def error(self) -> TaskcellError:
        return _ERRORS.get(self.kind, TaskcellError)(self.message)


class Line:
    """One connection. Raises `ConnectionError` once the other end has gone."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def send(self, kind: Kind, content: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError("the link has closed")
        try:
            self._writer.write(_HEAD.pack(kind, len(content)) + content)
            await self._writer.drain()
        except OSError as error:
            raise ConnectionResetError(str(error)) from None

    async def receive(self) -> tuple[Kind, bytes]:
        try:
            kind, length = _HEAD.unpack(await self._reader.readexactly(_HEAD.size))
            return Kind(kind), await self._reader.readexactly(length)
        except (OSError, EOFError, ValueError) as error:
            raise ConnectionResetError(str(error) or "the link has closed") from None

    def drop(self) -> None:
        self._writer.transport.abort()


class LinePipe:
    """The worker's end of a visit."""

    def __init__(self, line: Line) -> None:
        self._line = line

    async def send(self, frame: Frame) -> None:
        await self._line.send(Kind.FRAME, frame.encode())

    async def receive(self) -> Frame | None:
        try:
            return Frame.decode((await self._line.receive())[1])
        except ConnectionError:
            return None


@cache
def adapters(method: str) -> dict[str, TypeAdapter[Any]]:
    """By argument, and for "return". A blob's bytes and a visit's pipe are not JSON, and have none."""
    hints = get_type_hints(getattr(Control, method))
    if method == "entries":
        hints["return"] = Sequence[Entry]
    return {name: TypeAdapter(hint) for name, hint in hints.items() if name != "pipe" and hint is not bytes}
