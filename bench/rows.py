"""The rows of the benchmark, and their targets."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Figure:
    row: str
    value: float
    baseline: float | None = None
    remark: str = ""  # what a reader needs beside the value: the driver, the disk's fsync time
    within_bounds: bool = True  # false if a side condition failed, as the verifier's memory may

    @property
    def ratio(self) -> float | None:
        return None if self.baseline is None else self.value / self.baseline


@dataclass(frozen=True)
class Row:
    name: str
    unit: str
    subject: str  # the module of bench.subjects that measures it
    bound: Literal["at most", "at least"]
    target: float  # of the ratio where there is a baseline, else of the value

    def is_met_by(self, figure: Figure) -> bool:
        measured = figure.value if figure.ratio is None else figure.ratio
        reached = measured <= self.target if self.bound == "at most" else measured >= self.target
        return reached and figure.within_bounds


ROWS = {
    row.name: row
    for row in (
        Row("start", "ms", "start", "at most", 1.2),
        Row("start_pooled", "ms", "start", "at most", 0.25),
        Row("exec", "ms", "exec", "at most", 3),
        Row("task", "s", "task", "at most", 1.15),
        Row("gateway_requests", "/s", "gateway_requests", "at least", 2.5),
        Row("gateway_bulk", "B/s", "gateway_bulk", "at least", 0.8),
        Row("model_stream", "ms", "model_stream", "at most", 5),
        Row("log_append", "/s", "log_append", "at least", 20_000),
        Row("verify", "s", "verify", "at most", 15),
        Row("host_memory", "MiB", "memory", "at most", 2),
        Row("clone_memory", "MiB", "memory", "at most", 48),
        Row("submit", "/s", "submit", "at least", 200),
        Row("list", "ms", "listing", "at most", 50),
        Row("cli", "ms", "cli", "at most", 250),
    )
}
