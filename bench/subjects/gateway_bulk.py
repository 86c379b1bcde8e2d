"""Bytes a second through one tunnel, and through a plain asyncio relay: random bytes up, then as many down.

The relay's client speaks bare TCP. The gateway's speaks the wire protocol, and that cost counts against it.
"""

import asyncio
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from bench.baselines.relay import relaying
from bench.rows import Figure
from bench.traffic.guest import Tcp, guest_of
from bench.traffic.host import egress_host
from bench.traffic.origins import BLOCK, ORDER, RECEIPT, hauling
from bench.traffic.processes import apart
from bench.trial import Trial, interleaved
from taskcell.proof.entries import read_entries
from taskcell.vm.channel import Stream


def measure(trial: Trial) -> Iterator[Figure]:
    rounds, blocks = trial.size(11, 1), trial.size(256, 4)
    log = trial.folder / "log"
    with ExitStack() as undo:
        runner = undo.enter_context(asyncio.Runner())
        port = undo.enter_context(apart(hauling))
        relay_port = undo.enter_context(apart(relaying, port))
        rule = {"allow": "origin.test:9000", "to": f"127.0.0.1:{port}"}
        guest = undo.enter_context(guest_of(runner, egress_host, log, rule, {}))

        async def tunnelled(summed: bool = False) -> float:
            return await _rate(guest.connect("origin.test", 9000), blocks, summed)

        async def relayed(summed: bool = False) -> float:
            return await _rate(await Tcp.to(relay_port), blocks, summed)

        for side in (tunnelled, relayed):
            runner.run(side(summed=True))  # apart from the timed rounds, which a checksum would slow
        samples = interleaved(rounds, lambda: runner.run(tunnelled()), lambda: runner.run(relayed()))
    _require_logged(log, rounds + 2, blocks * BLOCK)
    ours, theirs = map(median, samples)
    yield Figure("gateway_bulk", ours, theirs, f"one connection, {blocks} MiB each way")


async def _rate(pipe: Stream | Tcp, blocks: int, summed: bool) -> float:
    block, crc, left = os.urandom(BLOCK), 0, blocks * BLOCK
    with closing(pipe):
        started = time.perf_counter()
        await pipe.write(ORDER.pack(blocks, summed))
        for _ in range(blocks):
            await pipe.write(block)
            crc = zlib.crc32(block, crc) if summed else 0
        while left and (data := await pipe.read(min(left, BLOCK))):
            left -= len(data)
            crc = zlib.crc32(data, crc) if summed else 0
        seconds = time.perf_counter() - started
        receipt = b""
        while data := await pipe.read(BLOCK):
            receipt += data
    if left or receipt != RECEIPT.pack(crc):
        raise RuntimeError("Bytes were lost or changed on the way.")
    return 2 * blocks * BLOCK / seconds


def _require_logged(log: Path, tunnels: int, size: int) -> None:
    found = [(e.data["sent"], e.data["received"]) for e in read_entries(log, types=["network.ended"])]
    if found != [(ORDER.size + size, size + RECEIPT.size)] * tunnels:
        raise RuntimeError(f"{tunnels} tunnels carried {size} bytes each way, but the log holds {found}.")
