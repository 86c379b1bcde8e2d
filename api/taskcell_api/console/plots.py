"""The geometry of a plot. It is all in per cent, so the drawing stretches and its text does not."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, count

from taskcell.core.units import format_duration

_MOST_LINES = 4
_ROUND_SECONDS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200)


@dataclass(frozen=True)
class Window:
    name: str
    step: int  # seconds
    count: int
    ticks: tuple[str, ...]  # evenly spaced, from its start to its end

    def x(self, position: float) -> str:
        return _per_cent(position / self.count)


WINDOWS = {
    "1h": Window("hour", 60, 60, ("1 h ago", "30 min ago", "now")),
    "24h": Window("24 hours", 1800, 48, ("24 h ago", "16 h ago", "8 h ago", "now")),
    "7d": Window("7 days", 3 * 3600, 56, ("7 days ago", "3½ days ago", "now")),
}


@dataclass(frozen=True)
class Axis:
    """From zero to a round value."""

    top: float
    lines: tuple[tuple[float, str], ...]

    def y(self, value: float) -> str:
        return _per_cent(1 - value / self.top)

    def height(self, value: float) -> str:
        return _per_cent(value / self.top)


def counts(most: float) -> Axis:
    return _axis(most, (), 1, lambda value: f"{value:,.0f}")


def seconds(most: float) -> Axis:
    return _axis(most, _ROUND_SECONDS, 86400, format_duration)


def _axis(most: float, small: tuple[float, ...], unit: int, label: Callable[[float], str]) -> Axis:
    gaps = chain(small, (unit * digit * 10**power for power in count() for digit in (1, 2, 5)))
    gap = next(gap for gap in gaps if most <= gap * _MOST_LINES)
    values = [gap * line for line in range(max(math.ceil(most / gap), 1) + 1)]
    return Axis(values[-1], tuple((value, label(value)) for value in values))


def _per_cent(fraction: float) -> str:
    return f"{fraction:.2%}"
