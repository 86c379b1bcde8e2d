"""Seconds for `taskcell verify` to check a bundle of a million entries, which the real writer sealed."""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from bench.entries import log_model_call, routine_event
from bench.rows import Figure
from bench.trial import Trial
from taskcell.proof import Log
from tests.support.bundles import SIGNER, make_bundle

_MEMORY = 200e6  # bytes
_STRIDE = 100  # entries to each model call


def measure(trial: Trial) -> Iterator[Figure]:
    entries, bundle, key = trial.size(1_000_000, 2000), trial.folder / "bundle", trial.folder / "key.pem"
    trial.say(f"writing and sealing a bundle of {entries:,} entries")
    # Apart, because a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1, get_context("spawn")) as apart:
        key.write_bytes(apart.submit(_write, bundle, entries).result())
    seconds, memory, answer = _verify(bundle, key)
    if (answer["status"], answer["entries"]) != ("verified", entries):
        raise RuntimeError(f"the bundle did not verify in full: {answer}")
    size, blobs = (bundle / "log.jsonl").stat().st_size, len(os.listdir(bundle / "blobs"))
    remark = f"peak memory {memory / 1e6:.0f} MB; a log of {size / 1e6:.0f} MB, and {blobs:,} blobs"
    yield Figure("verify", seconds, remark=remark, within_bounds=memory < _MEMORY)


def _write(bundle: Path, entries: int) -> bytes:
    """Returns the signer's public key."""
    asyncio.run(make_bundle(bundle, work=lambda log: _fill(log, entries - 3)))  # three entries end a run
    return SIGNER.public_pem


async def _fill(log: Log, size: int) -> None:
    call, conversation = 0, None
    while log.size < size:
        if size - log.size >= 2:
            call += 1
            conversation = await log_model_call(log, call, conversation)
        numbers = range(log.size, min(log.size + _STRIDE - 2, size))
        await asyncio.gather(*(log.append(routine_event(number)) for number in numbers))


def _verify(bundle: Path, key: Path) -> tuple[float, int, dict[str, object]]:
    """Its seconds, its peak resident bytes, and what it printed. The verifier is one process."""
    command = [Path(sys.executable).with_name("taskcell"), "verify", bundle, "--key", key, "--json"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    return time.perf_counter() - began, usage.ru_maxrss * 1024, json.loads(printed)
