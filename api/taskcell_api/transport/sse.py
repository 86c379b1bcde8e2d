"""The part of server-sent events that the event stream uses: one line of JSON in each message."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

KEEP_ALIVE = b":\n\n"


@dataclass(frozen=True)
class Message:
    event: str
    data: bytes
    id: int | None = None

    def __bytes__(self) -> bytes:
        position = b"" if self.id is None else b"id: %d\n" % self.id
        return b"%bevent: %b\ndata: %b\n\n" % (position, self.event.encode(), self.data)


class Decoder:
    """Splits bytes, not text: JSON may hold characters that Unicode counts as line breaks."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, chunk: bytes) -> Iterator[Message]:
        *blocks, self._unfinished = (self._unfinished + chunk).split(b"\n\n")
        for block in blocks:
            fields = dict(line.partition(b": ")[::2] for line in block.split(b"\n"))
            if b"data" in fields:
                position = int(fields[b"id"]) if b"id" in fields else None
                yield Message(fields[b"event"].decode(), fields[b"data"], position)


def decode(chunks: Iterable[bytes]) -> Iterator[Message]:
    decoder = Decoder()
    for chunk in chunks:
        yield from decoder.feed(chunk)
