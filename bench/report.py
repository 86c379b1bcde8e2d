"""The figures as a table for people, and as JSON for programs."""

import json
import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path

from bench.rows import ROWS, Figure

_HEADINGS = ("row", "value", "baseline", "ratio", "target", "", "")


def as_json(figures: Iterable[Figure]) -> str:
    rows = {f.row: {"value": f.value, "baseline": f.baseline, "ratio": f.ratio} for f in figures}
    return json.dumps(rows, indent=2) + "\n"


def as_table(figures: Iterable[Figure], judged: bool) -> str:
    lines = [_HEADINGS, *(_cells(figure, judged) for figure in figures)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB, Linux {platform.release()}, Python {platform.python_version()}"
    )


def _cells(figure: Figure, judged: bool) -> tuple[str, ...]:
    row = ROWS[figure.row]
    compared = figure.baseline is not None
    return (
        row.name,
        _amount(figure.value, row.unit),
        "" if figure.baseline is None else _amount(figure.baseline, row.unit),
        "" if figure.ratio is None else f"{figure.ratio:.2f}",
        f"{row.bound} {row.target:,g}{' times' if compared else ''}",
        ("met" if row.is_met_by(figure) else "MISSED") if judged else "",
        figure.remark,
    )


def _amount(value: float, unit: str) -> str:
    if unit == "B/s":
        value, unit = value / 1e6, "MB/s"
    digits = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return digits + (unit if unit.startswith("/") else f" {unit}")
