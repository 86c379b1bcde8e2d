"""What the bucket is known to have of each run, and so what it lacks. This reads only the home's disk.

A receipt is written after its upload. Losing one costs a second, equal version in the bucket, no more.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from taskcell.core.home import Home
from taskcell.core.value import Value
from taskcell.policy.operator import Place, load_config
from taskcell.proof.files import write_durably
from taskcell.proof.layout import ATTESTATION, LOG


class Receipt(Value):
    checkpoint: int = 0  # the size of the newest
    entries: int = 0  # in the segments
    offset: int = 0  # the bytes of those entries
    statements: tuple[str, ...] = ()
    archive: bool = False  # the last thing to be copied


class Lag(Value):
    run: str
    sealed: bool
    entries_copied: int


class Standing(Value):
    url: str
    anchored: int  # runs
    behind: tuple[Lag, ...]
    problem: str | None  # what stopped the last attempt

    @property
    def ok(self) -> bool:
        """A run that is under way is always a little behind."""
        return not self.problem and not any(lag.sealed for lag in self.behind)

    @property
    def summary(self) -> str:
        counts = f"{self.url}: {self.anchored} of {self.anchored + len(self.behind)} runs are anchored"
        return f"{counts}\n{self.problem}" if self.problem else counts


@dataclass(frozen=True)
class Receipts:
    home: Home
    place: Place

    def runs(self) -> Iterator[str]:
        """Every run with a folder in this home, oldest first."""
        with suppress(FileNotFoundError), os.scandir(self.home.bundles) as children:
            yield from sorted(child.name for child in children if child.is_dir())

    def read(self, run: str) -> Receipt:
        try:
            return Receipt.model_validate_json(self._load(f"{run}.json") or b"{}")
        except ValueError:
            return Receipt()

    def write(self, run: str, receipt: Receipt) -> None:
        self._store(f"{run}.json", receipt.model_dump_json().encode())

    @property
    def problem(self) -> str | None:
        return self._load("problem").decode(errors="replace") or None

    def report(self, problem: str | None) -> None:
        if problem != self.problem:
            self._store("problem", (problem or "").encode(errors="replace"))

    @property
    def _folder(self) -> Path:
        """One for each destination, so that a new bucket gets everything."""
        name = sha256(f"{self.place.endpoint} {self.place.url}".encode()).hexdigest()[:16]
        return self.home.root / "anchor" / name

    def _load(self, name: str) -> bytes:
        try:
            return (self._folder / name).read_bytes()
        except FileNotFoundError:
            return b""

    def _store(self, name: str, content: bytes) -> None:
        self._folder.parent.mkdir(exist_ok=True)  # but never a home that has been deleted
        self._folder.mkdir(exist_ok=True)
        write_durably(self._folder / name, content)


def awaits_anchor(home: Home, run: str) -> bool:
    """Whether this home has a bundle of the run that a configured bucket still lacks."""
    if not (home.bundle(run) / ATTESTATION).exists() or (anchor := load_config(home).anchor) is None:
        return False
    return not Receipts(home, anchor).read(run).archive


def standing(home: Home) -> Standing | None:
    """None if no bucket is configured."""
    if (anchor := load_config(home).anchor) is None:
        return None
    receipts = Receipts(home, anchor)
    held = {run: receipts.read(run) for run in receipts.runs() if (home.bundle(run) / LOG).exists()}
    behind = tuple(
        Lag(run=run, sealed=(home.bundle(run) / ATTESTATION).exists(), entries_copied=receipt.entries)
        for run, receipt in held.items()
        if not receipt.archive
    )
    return Standing(url=anchor.url, anchored=len(held) - len(behind), behind=behind, problem=receipts.problem)
