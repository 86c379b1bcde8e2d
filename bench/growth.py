"""One dsh task at its usual size and at ten times that, with a scripted model: what grows, and how fast."""

import argparse
import os
import random
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.environment import set_environment
from bench.report import hardware
from taskcell.core.units import KIB, MIB
from taskcell_api.scripted_model import Call, Say
from tests.support.dsh import bash
from tests.support.repos import BUGGY, FIX, PYTEST
from tests.support.servers import running_server
from tests.support.tasks import Tasks, scripted

FACTOR = 10

# The usual task. Each is multiplied by the scale.
_FILES = 300  # of 2 KiB, in the repository
_COMMANDS = 20  # each a model call, and each printing one of those files
_CHECK_LINES = 1000  # of the check's output

_BOUNDED = ("seconds", "server_seconds", "peak_memory", "log", "blobs", "summary", "bundle", "database")


@dataclass(frozen=True)
class Cost:
    calls: int
    sent: int  # bytes to the model, which grow as the square of the calls
    seconds: float
    server_seconds: float  # of CPU
    peak_memory: int  # bytes that the server had resident
    log: int  # bytes, as are the rest
    blobs: int
    blob_count: int
    longest_request: int  # of the model.request lines
    summary: int
    bundle: int
    database: int  # with the search index


def cost_of(scale: int, folder: Path, lane: str) -> Cost:
    """On a server of its own, after a small task that makes any snapshot which is missing."""
    folder.mkdir()
    with running_server(folder, lane) as server:
        tasks = Tasks(server, folder)
        _run(tasks, tasks.repo(), [], PYTEST)
        files = dict(_sources(_FILES * scale))
        repo = tasks.repo(BUGGY | files)
        commands = [bash(f"cat {name}") for name in list(files)[: _COMMANDS * scale]]
        check = f"seq -f 'case %g of the suite passed' {_CHECK_LINES * scale} && {PYTEST}"
        cpu = _cpu_seconds(server.pid)
        bundle, seconds, sent = _run(tasks, repo, commands, check)
        cpu, peak = _cpu_seconds(server.pid) - cpu, _peak_memory(server.pid)
    lines = (bundle / "log.jsonl").read_bytes().splitlines()
    return Cost(
        calls=len(commands) + 2,
        sent=sent,
        seconds=seconds,
        server_seconds=cpu,
        peak_memory=peak,
        log=_size(bundle, "log.jsonl"),
        blobs=_size(bundle, "blobs/*"),
        blob_count=len(os.listdir(bundle / "blobs")),
        longest_request=max(len(line) for line in lines if b'"type":"model.request"' in line),
        summary=_size(bundle, "summary.html"),
        bundle=_size(bundle, "**/*"),
        database=_size(server.home.root, "**/*.db"),
    )


def as_table(usual: Cost, large: Cost) -> str:
    rows = (
        ("model calls", usual.calls, large.calls),
        ("sent to the model, MiB", usual.sent / MIB, large.sent / MIB),
        ("time, s", usual.seconds, large.seconds),
        ("server's CPU, s", usual.server_seconds, large.server_seconds),
        ("server's peak memory, MiB", usual.peak_memory / MIB, large.peak_memory / MIB),
        ("log and blobs, KiB", (usual.log + usual.blobs) / KIB, (large.log + large.blobs) / KIB),
        ("blobs", usual.blob_count, large.blob_count),
        ("summary.html, KiB", usual.summary / KIB, large.summary / KIB),
        ("whole bundle, KiB", usual.bundle / KIB, large.bundle / KIB),
        ("database, KiB", usual.database / KIB, large.database / KIB),
    )
    lines = (f"{name:26}{one:10,.1f}{other:10,.1f}{other / one:8.1f}" for name, one, other in rows)
    return "\n".join((f"{'':26}{'usual':>10}{f'{FACTOR} times':>10}{'ratio':>8}", *lines))


def _sources(count: int) -> Iterator[tuple[str, str]]:
    """No two are alike, so that nothing is saved by storing equal contents once."""
    chance = random.Random(0)
    for number in range(count):
        lines = (f'VALUE_{line:02} = "{chance.randbytes(25).hex()}"\n' for line in range(32))
        yield f"src/part_{number // 50}/module_{number}.py", "".join(lines)


def _run(tasks: Tasks, repo: Path, commands: list[Call], check: str) -> tuple[Path, float, int]:
    """Its bundle, the seconds until that was verified, and the bytes that it sent to the model."""
    policy = tasks.policy(limits={"tokens": 10**9})
    with scripted(*commands, bash(FIX), Say("Fixed.")) as (model, flags, key):
        task = ("Fix the failing test", "--check", check, "--policy", policy)
        began = time.perf_counter()
        with tasks.start(repo, *task, *flags, env=key) as process:
            ended = tasks.finish(process)
        seconds = time.perf_counter() - began
    if ended.verdict != "pr":
        raise RuntimeError(f"the task was not proven: {ended}")
    if str(model.requests[-1].body).count("VALUE_31") != len(commands):
        raise RuntimeError("the last model call did not resend every command's output")
    return ended.bundle, seconds, sum(int(request.headers["content-length"]) for request in model.requests)


def _size(folder: Path, pattern: str) -> int:
    return sum(path.stat().st_size for path in folder.glob(pattern) if path.is_file())


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _peak_memory(pid: int) -> int:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * KIB


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.growth", description=__doc__)
    parser.add_argument("--lane", choices=("vm", "fast"), default="vm", help="real guests, or namespaces")
    options = parser.parse_args()
    set_environment()
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        usual, large = (cost_of(n, Path(name, str(n)), options.lane) for n in (1, FACTOR))
    print(f"{hardware()}; the {options.lane} lane\n\n{as_table(usual, large)}")
    steep = [name for name in _BOUNDED if getattr(large, name) > FACTOR * getattr(usual, name)]
    print(f"\n{', '.join(steep) or 'Nothing'} grew faster than the work.")
    return 1 if steep else 0


if __name__ == "__main__":
    sys.exit(main())
