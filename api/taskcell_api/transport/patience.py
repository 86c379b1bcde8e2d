"""Whether to repeat a request that failed, and how soon. It does no waiting itself."""

import random
import time
from collections.abc import Callable

from taskcell.core.errors import TaskcellError

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 3.0
_QUIET = 2.0  # seconds of trouble that are not worth a warning


class Interrupted(TaskcellError):
    """The server went away, and may or may not have acted."""


class Unavailable(Interrupted):
    """The server did nothing, and may take the same request soon."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Throttled(Unavailable):
    """A rate limit was reached, or a queue is full."""


class Patience:
    """For one call. `seconds` run from its first failure, since a call may have gone well for hours."""

    def __init__(
        self,
        seconds: float,
        notify: Callable[[str], None] | None = None,
        tries: int | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._seconds = seconds
        self._notify = notify
        self._tries = tries
        self._clock = clock
        self._since: float | None = None
        self._failures = 0
        self._warned = False

    def heard(self, *, progress: bool) -> None:
        """The server is there. Only progress makes the pauses short again."""
        self._since = None
        if progress:
            self._failures, self._warned = 0, False

    def pause_after(self, error: Interrupted) -> float:
        """Raises the error once there is no time, or no try, left."""
        now = self._clock()
        self._since = now if self._since is None else self._since
        left = self._since + self._seconds - now
        asked = error.retry_after if isinstance(error, Unavailable) else 0
        self._failures += 1
        if left <= asked or self._failures == self._tries:
            raise error from None
        if self._notify and not self._warned and now - self._since + asked >= _QUIET:
            from taskcell.core.units import format_duration

            self._warned = True
            self._notify(f"{error}. Trying again for up to {format_duration(round(left))}.")
        # At random, so that the clients of a node that died do not all come back at once.
        backoff = min(_FIRST_PAUSE * 2 ** min(self._failures - 1, 10), _LONGEST_PAUSE) * random.uniform(
            0.5, 1
        )
        return min(asked + backoff, left)
