"""Which kinds of VM the pool should hold. Pure."""

import math
from collections import Counter, deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from taskcell.vm.driver import VmSize
from taskcell.vm.launcher import LaunchRequest

_LAUNCHES_PER_PLACE = 4  # how far back demand is remembered
_LONGEST_DELAY = 300  # seconds


@dataclass(frozen=True)
class Kind:
    """All that is fixed once a VM has started and mounted its disks."""

    size: VmSize
    disk: int
    root: Path
    warmup: str | None
    request: LaunchRequest = field(compare=False, repr=False)  # for one of them, with nothing of any run

    @classmethod
    def of(cls, request: LaunchRequest) -> Self:
        size, disk, root, warmup = request.size, request.disk, request.root, request.warmup
        blank = LaunchRequest("", size, disk, root, warmup)
        return cls(size, disk, root.path, warmup.key if warmup else None, blank)


class Demand:
    """The kinds of the latest launches, and those of them that have been failing."""

    def __init__(self, places: int) -> None:
        self._places = places
        self._latest: deque[Kind] = deque(maxlen=_LAUNCHES_PER_PLACE * places)
        self._failures: dict[Kind, tuple[int, float]] = {}  # how many, and when to try again

    def note(self, kind: Kind) -> None:
        self._latest.appendleft(kind)
        self._failures = {each: state for each, state in self._failures.items() if each in self._latest}

    def wanted(self) -> Counter[Kind]:
        """A place for each kind, the commonest first, and the rest in proportion. The latest wins a tie."""
        launches, places = Counter(self._latest), Counter[Kind]()
        for _ in range(self._places if launches else 0):
            places[max(launches, key=lambda k: (not places[k], launches[k] / (places[k] or 1)))] += 1
        return places

    def failed(self, kind: Kind, now: float) -> float:
        """Returns the seconds for which it is to be left alone."""
        count, _ = self._failures.get(kind, (0, now))
        delay = min(1 << count, _LONGEST_DELAY)
        self._failures[kind] = count + 1, now + delay
        return delay

    def served(self, kind: Kind) -> None:
        """Only use shows that a kind is sound: a VM may start well, and die as it waits."""
        self._failures.pop(kind, None)

    def due(self, kind: Kind) -> float:
        """When one may next be started."""
        return self._failures.get(kind, (0, -math.inf))[1]
