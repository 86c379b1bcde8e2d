"""Bytes that wait their turn. In a download, copying them is most of what the channel would do."""

from collections import deque

Piece = bytes | bytearray | memoryview

_SMALL = 16 * 1024


class Backlog:
    """Keeps large pieces as they are. Small ones are joined, so a peer cannot make us hold many objects."""

    def __init__(self) -> None:
        self.size = 0
        self._pieces: deque[Piece] = deque()

    def add(self, data: bytes | memoryview) -> None:
        self.size += len(data)
        if len(data) >= _SMALL:
            self._pieces.append(data)
        elif self._pieces and isinstance(last := self._pieces[-1], bytearray):
            last.extend(data)
        elif data:
            self._pieces.append(bytearray(data))

    def front(self, count: int) -> list[Piece]:
        """Up to `count` bytes, not copied. Let go of them before the next change."""
        pieces: list[Piece] = []
        for piece in self._pieces:
            if len(piece) > count:
                return [*pieces, memoryview(piece)[:count]] if count else pieces
            pieces.append(piece)
            count -= len(piece)
        return pieces

    def drop(self, count: int) -> None:
        count = min(count, self.size)
        self.size -= count
        while count and len(self._pieces[0]) <= count:
            count -= len(self._pieces.popleft())
        if not count:
            return
        if isinstance(first := self._pieces[0], bytearray):
            del first[:count]
        else:
            self._pieces[0] = memoryview(first)[count:]

    def take(self, count: int) -> bytes:
        data = b"".join(self.front(count))
        self.drop(count)
        return data

    def clear(self) -> None:
        self.size = 0
        self._pieces.clear()
