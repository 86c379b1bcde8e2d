"""Rate limits. Each API node counts for itself, in memory, so counting writes nothing to the database."""

import math
import time
from collections.abc import Callable, Hashable

from taskcell.core.errors import TaskcellError

BURST_SECONDS = 10.0  # of unused allowance, which may be spent at once

_MOST_COUNTED = 50_000


class TooFast(TaskcellError):
    def __init__(self, message: str, wait: float) -> None:
        self.retry_after = max(1, math.ceil(wait))
        super().__init__(f"{message}; try again in {self.retry_after}s")


class Allowances:
    """A leaky bucket for each key, kept as the time at which it will have drained."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._drained: dict[Hashable, float] = {}

    def wait(self, key: Hashable, rate: float) -> float:
        """Seconds until one more would fit."""
        now = self._clock()
        return max(0.0, self._drained.get(key, now) - now + 1 / rate - BURST_SECONDS)

    def spend(self, key: Hashable, rate: float) -> float:
        """As `wait`, and counts one if it fits. What is refused does not count."""
        if wait := self.wait(key, rate):
            return wait
        now = self._clock()
        self._drained[key] = max(self._drained.pop(key, now), now) + 1 / rate
        if len(self._drained) > _MOST_COUNTED:
            del self._drained[next(iter(self._drained))]  # the longest idle
        return 0.0
