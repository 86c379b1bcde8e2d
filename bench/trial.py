"""What a subject is given to work with."""

import importlib
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.rows import Figure


@dataclass(frozen=True)
class Trial:
    folder: Path  # empty, and removed afterwards
    rows: frozenset[str]  # those of the subject's rows that were asked for
    brief: bool  # small sizes, which show that the benchmark works and nothing more

    def size(self, full: int, brief: int) -> int:
        return brief if self.brief else full

    def say(self, progress: str) -> None:
        print(f"  {progress}", file=sys.stderr, flush=True)


def run_trial(subject: str, rows: frozenset[str], brief: bool) -> list[Figure]:
    measure = importlib.import_module(f"bench.subjects.{subject}").measure
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        return list(measure(Trial(Path(folder), rows, brief)))


def interleaved(rounds: int, *sides: Callable[[], float]) -> list[list[float]]:
    """Each side's samples. The sides take turns to go first, after one round that is not counted."""
    samples: list[list[float]] = [[] for _ in sides]
    for number in range(rounds + 1):
        for offset in range(len(sides)):
            side = (number + offset) % len(sides)
            samples[side].append(sides[side]())
    return [taken[1:] for taken in samples]
