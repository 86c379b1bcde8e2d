"""Measures what taskcell adds to the parts beneath it, and prints each figure beside its target."""

import argparse
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from bench.environment import set_environment
from bench.report import as_json, as_table, hardware
from bench.rows import ROWS, Figure
from bench.trial import run_trial


def main() -> int:
    options = _options()
    set_environment()
    wanted = [row for row in ROWS.values() if not options.rows or row.name in options.rows]
    figures: dict[str, Figure] = {}
    for subject in dict.fromkeys(row.subject for row in wanted):
        names = [row.name for row in wanted if row.subject == subject]
        print(f"measuring {' and '.join(names)}", file=sys.stderr, flush=True)
        with ProcessPoolExecutor(1, get_context("spawn")) as apart:
            try:
                taken = apart.submit(run_trial, subject, frozenset(names), options.brief).result()
            except Exception:  # the other rows are still worth having
                traceback.print_exc()
            else:
                figures |= {figure.row: figure for figure in taken}
    measured = [figures[row.name] for row in wanted if row.name in figures]
    print(f"\n{hardware()}\n\n{as_table(measured, judged=not options.brief)}")
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(as_json(measured))
    if missing := [row.name for row in wanted if row.name not in figures]:
        print(f"\nNot measured: {', '.join(missing)}. The cause is printed above.", file=sys.stderr)
    return 1 if missing else 0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--out", type=Path, help="default: build/bench.json, or build/bench-brief.json")
    parser.add_argument("--brief", action="store_true", help="use small sizes, to see that it works")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}. The rows are {', '.join(ROWS)}.")
    options.out = options.out or Path("build/bench-brief.json" if options.brief else "build/bench.json")
    return options


if __name__ == "__main__":
    sys.exit(main())
