"""WebSockets whose command has ended, kept for a moment so that the next command needs no handshake."""

import threading
import time
from typing import Any, Protocol

from taskcell.core.errors import TaskcellError

REUSABLE = "taskcell.reusable"  # the subprotocol under which another visit, as text, may follow an EXIT
DIAL_ANEW = 1013  # the close code by which the server says that it has not begun that visit

_KEPT = 2.0  # seconds; a server that has vanished without a word is noticed only by dialling
_MOST = 20


class NotBegun(TaskcellError):
    """The server closed a spare instead of serving its visit, which is therefore safe to repeat."""


class Spare(Protocol):
    def is_quiet(self) -> bool:
        """Open, with nothing from the server waiting."""

    def drop(self) -> None: ...


class Spares:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._kept: dict[Spare, tuple[str, float]] = {}  # with its path and its time, the oldest first
        self._turn = threading.Lock()

    def keep(self, path: str, spare: Spare) -> None:
        with self._turn:
            self._kept[spare] = path, time.monotonic()
            self._trim(_MOST)

    def take(self, path: str) -> Any:
        """The latest that was kept for the path, if it is still good, or None."""
        with self._turn:
            self._trim(_MOST)
            spare = next((each for each, (its, _) in reversed(self._kept.items()) if its == path), None)
            if spare is None:
                return None
            del self._kept[spare]
        if spare.is_quiet():
            return spare
        spare.drop()
        return None

    def close(self) -> None:
        with self._turn:
            self._trim(0)

    def _trim(self, most: int) -> None:
        stale = time.monotonic() - _KEPT
        for spare, (_, since) in list(self._kept.items()):
            if since < stale or len(self._kept) > most:
                del self._kept[spare]
                spare.drop()
