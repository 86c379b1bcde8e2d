"""Durable entries a second: many writers on one log, each waiting for its entry before it makes the next."""

import asyncio
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bench.entries import routine_event
from bench.rows import Figure
from bench.trial import Trial
from taskcell.core.home import Home
from taskcell.proof import Log, Signer, read_entries

_WRITERS = 200
_ROUNDS = 5
_SAMPLES = 200  # of a lone append, and of a bare fsync


def measure(trial: Trial) -> Iterator[Figure]:
    # Not in the trial's folder, which may be a tmpfs, where an fsync costs nothing.
    home = Home.from_environment().root
    disk = next(folder for folder in (home, *home.parents) if folder.is_dir())
    with tempfile.TemporaryDirectory(prefix="taskcell-bench-", dir=disk) as name:
        folder, each = Path(name), trial.size(200, 5)
        rates = [asyncio.run(_rate(folder / f"round-{number}", each)) for number in range(_ROUNDS)]
        alone, fsync = asyncio.run(_latencies(folder / "alone"))
    remark = (
        f"an fsync takes {fsync * 1e3:.2f} ms on {_file_system(disk)}; a lone append {alone * 1e3:.2f} ms"
    )
    yield Figure("log_append", statistics.median(rates), remark=remark)


async def _open(folder: Path) -> Log:
    return await Log.create(folder, "taskcell/bench-1", Signer(Ed25519PrivateKey.generate()))


async def _rate(folder: Path, each: int) -> float:
    async def write(first: int) -> None:
        for number in range(first, first + each):
            await log.append(routine_event(number))

    log, total = await _open(folder), _WRITERS * each
    began = time.perf_counter()
    await asyncio.gather(*map(write, range(0, total, each)))
    seconds = time.perf_counter() - began
    await log.close()
    if [entry.seq for entry in read_entries(folder)] != list(range(total)):
        raise RuntimeError(f"the log does not hold the {total} entries that were appended")
    return total / seconds


async def _latencies(folder: Path) -> tuple[float, float]:
    """The median seconds of an append with no other writer, and of a bare write and fsync of a line."""
    log, appends, fsyncs = await _open(folder), [], []
    with (folder / "bare").open("ab", buffering=0) as bare:
        for number in range(_SAMPLES):
            began = time.perf_counter()
            await log.append(routine_event(number))
            appended = time.perf_counter()
            bare.write(bytes(300))
            os.fsync(bare.fileno())
            appends.append(appended - began)
            fsyncs.append(time.perf_counter() - appended)
    await log.close()
    return statistics.median(appends), statistics.median(fsyncs)


def _file_system(folder: Path) -> str:
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    kinds = {Path(place): kind for _, place, kind, *_ in mounts}
    real = folder.resolve()
    return next((kinds[place] for place in (real, *real.parents) if place in kinds), "an unknown file system")
