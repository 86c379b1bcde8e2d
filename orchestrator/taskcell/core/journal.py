"""How every layer writes to a run's log without knowing how the log is kept."""

from typing import Protocol

from taskcell.core.events.base import Event


class Journal(Protocol):
    """Both methods raise `LogUnavailable` once anything could not be written."""

    async def append(self, event: Event) -> int:
        """Returns the entry's `seq` once it is durable, and with it every blob that was put before."""

    async def put_blob(self, content: bytes) -> str:
        """Returns the content's SHA-256 in hex. Equal contents are stored once.

        A blob is there for the entry that names it: count on it only once an append has returned.
        """
