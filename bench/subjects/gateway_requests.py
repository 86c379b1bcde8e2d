"""Intercepted requests a second: through the gateway, and through mitmproxy.

Each request posts 1 KiB to a path of its own and gets it back, on TLS connections that are kept open. The
gateway decides each by a rule with methods and paths, and makes the decision durable before it goes on.
"""

import asyncio
import itertools
import os
import ssl
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from bench.baselines.mitmproxy import mitmdump
from bench.rows import Figure
from bench.traffic.guest import Tcp, guest_of
from bench.traffic.host import egress_host
from bench.traffic.origins import BODY, echoing
from bench.traffic.processes import apart
from bench.trial import Trial, interleaved
from taskcell.gateway.egress.pipes import TlsPipe
from taskcell.proof.entries import read_entries
from taskcell.vm.channel import Stream

CONNECTIONS = 32

_HEAD = (
    b"POST /v1/items/%d HTTP/1.1\r\nHost: localhost:%d\r\nUser-Agent: bench\r\nAccept: */*\r\n"
    b"Content-Type: application/octet-stream\r\nContent-Length: %d\r\n\r\n"
)


def measure(trial: Trial) -> Iterator[Figure]:
    rounds, each = trial.size(9, 1), trial.size(60, 3)
    log = trial.folder / "log"
    with ExitStack() as undo:
        runner = undo.enter_context(asyncio.Runner())
        port, origin_ca = undo.enter_context(apart(echoing, trial.folder))
        proxy_port, proxy_ca = undo.enter_context(mitmdump(trial, origin_ca))
        rule = {"allow": f"localhost:{port}", "methods": ["GET", "POST"], "paths": ["/v1/**"]}
        guest = undo.enter_context(
            guest_of(runner, egress_host, log, rule, {"SSL_CERT_FILE": str(origin_ca)})
        )

        async def captured() -> Stream:
            return guest.connect("localhost", port)

        loads = (
            _Load(captured, guest.greeting, port),
            _Load(lambda: _proxied(proxy_port, port), proxy_ca, port),
            _Load(lambda: Tcp.to(port), origin_ca.read_bytes(), port),
        )
        sides = (lambda load=load: runner.run(load.rate(each)) for load in loads)
        ours, theirs, direct = map(median, interleaved(rounds, *sides))
    _require_logged(log, (rounds + 1) * CONNECTIONS * (each + 1))
    yield Figure(
        "gateway_requests", ours, theirs, f"{CONNECTIONS} connections; {direct:,.0f}/s with no proxy"
    )


class _Load:
    """One client for every side. It trusts only `ca`, so a side that did not intercept would fail."""

    def __init__(self, connect: Callable[[], Awaitable[Stream | Tcp]], ca: bytes, port: int) -> None:
        self._connect = connect
        self._trust = ssl.create_default_context(cadata=ca.decode())
        self._port = port
        self._numbers = itertools.count()

    async def rate(self, each: int) -> float:
        """The clock starts once every connection has made one request."""
        with ExitStack() as undo:
            pipes = await asyncio.gather(*(self._open(undo) for _ in range(CONNECTIONS)))
            started = time.perf_counter()
            await asyncio.gather(*(self._ask(pipe, each) for pipe in pipes))
            return CONNECTIONS * each / (time.perf_counter() - started)

    async def _open(self, undo: ExitStack) -> TlsPipe:
        below = await self._connect()
        undo.callback(below.close)
        pipe = TlsPipe(below, self._trust, "localhost")
        await pipe.handshake()
        await self._ask(pipe, 1)
        return pipe

    async def _ask(self, pipe: TlsPipe, times: int) -> None:
        body = os.urandom(BODY)
        for _ in range(times):
            await pipe.write(_HEAD % (next(self._numbers), self._port, BODY) + body)
            reply = b""
            while not reply.endswith(body):
                reply += (piece := await pipe.read(4 * BODY))
                if not piece or not reply.startswith(b"HTTP/1.1 200 "):
                    raise RuntimeError(f"The reply is not the origin's: {reply[:300]!r}")


async def _proxied(proxy_port: int, port: int) -> Tcp:
    tcp = await Tcp.to(proxy_port)
    await tcp.write(b"CONNECT localhost:%d HTTP/1.1\r\nHost: localhost:%d\r\n\r\n" % (port, port))
    if not (answer := await tcp.read(4096)).startswith(b"HTTP/1.1 200 "):
        raise RuntimeError(f"mitmproxy did not connect: {answer[:300]!r}")
    return tcp


def _require_logged(log: Path, requests: int) -> None:
    found = Counter((e.type, e.data.get("method") or e.data.get("status")) for e in read_entries(log))
    if found != {("network.allowed", "POST"): requests, ("network.ended", 200): requests}:
        raise RuntimeError(f"{requests} requests were made, but the log holds {dict(found)}.")
