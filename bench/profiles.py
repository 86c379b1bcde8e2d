"""Where a run's time went, read from its log."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from statistics import median

from bench.trial import Trial
from taskcell.core.events.base import Entry

Profile = dict[str, float]  # seconds, by step


def moments(entries: Iterable[Entry], kind: str, **data: str) -> list[float]:
    found = (entry for entry in entries if entry.type == kind and data.items() <= entry.data.items())
    return [datetime.fromisoformat(entry.time).timestamp() for entry in found]


def steps_between(began: float, ends: Mapping[str, float]) -> Profile:
    """Each step begins as the one before it ends, so together they are the whole time."""
    spans = (end - start for start, end in pairwise([began, *ends.values()]))
    return dict(zip(ends, spans, strict=True))


def print_profile(trial: Trial, title: str, profiles: Sequence[Profile]) -> None:
    trial.say(f"{title}, in ms (the median of {len(profiles)}):")
    for step in profiles[0]:
        trial.say(f"{1000 * median(profile[step] for profile in profiles):9,.0f}  {step}")
