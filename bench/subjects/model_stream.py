"""The time that the model route adds to the first token, against the scripted model asked directly.

The calls are those of an agent's session: each resends the system prompt, the tools and the conversation,
with two new messages, which must be durable in the log before the request goes out.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from bench.rows import Figure
from bench.traffic.conversations import MODEL, session
from bench.traffic.guest import Tcp, guest_of
from bench.traffic.host import model_host
from bench.traffic.origins import scripted
from bench.traffic.processes import apart
from bench.trial import Trial, interleaved
from taskcell.core.events.model import ModelRequested
from taskcell.gateway.transcript import request_body
from taskcell.proof.blobs import read_blob
from taskcell.proof.entries import read_entries
from taskcell.vm.channel import Stream

_KEY = "sk-bench-0123456789abcdef0123456789abcdef"
_WORDS = "The test fails because the parser drops the last line. " * 4
_HEAD = (
    "POST /v1/messages HTTP/1.1\r\nhost: 127.0.0.1\r\nx-api-key: {}\r\nanthropic-version: 2023-06-01\r\n"
    "content-type: application/json\r\ncontent-length: {}\r\n\r\n"
)


def measure(trial: Trial) -> Iterator[Figure]:
    sessions, turns = trial.size(8, 1), trial.size(40, 4)
    bodies = [body for number in range(sessions) for body in session(number, turns)]
    log = trial.folder / "log"
    with ExitStack() as undo:
        runner = undo.enter_context(asyncio.Runner())
        url = undo.enter_context(apart(scripted, _WORDS, _KEY))
        guest = undo.enter_context(guest_of(runner, model_host, log, f"deepseek/{MODEL}", url, _KEY))

        async def routed() -> Stream:
            return guest.call_model()

        def side(connect: Callable[[], Awaitable[Stream | Tcp]], key: str) -> Callable[[], float]:
            calls = (_HEAD.format(key, len(body)).encode() + body for body in bodies)
            return lambda: runner.run(_first_token(connect, next(calls)))

        sides = side(routed, "placeholder"), side(lambda: Tcp.to(urlsplit(url).port), _KEY)
        ours, direct = interleaved(len(bodies) - 1, *sides)
    _require_logged(log, bodies)
    added = median(one - other for one, other in zip(ours, direct, strict=True))
    sizes = f"{len(bodies[0]) // 1000} to {len(bodies[-1]) // 1000} KB"
    yield Figure("model_stream", added, remark=f"requests of {sizes}; {median(direct):.2f} ms directly")


async def _first_token(connect: Callable[[], Awaitable[Stream | Tcp]], request: bytes) -> float:
    """In ms, from before the connection is opened. It returns once the whole reply is in."""
    started, reply = time.perf_counter(), b""
    with closing(await connect()) as pipe:
        await pipe.write(request)
        while b"text_delta" not in reply and (data := await pipe.read(65536)):
            reply += data
        seconds = time.perf_counter() - started
        while data := await pipe.read(65536):
            reply += data
    if not reply.startswith(b"HTTP/1.1 200 ") or b"message_stop" not in reply:
        raise RuntimeError(f"The reply is not the model's: {reply[:300]!r}")
    return seconds * 1000


def _require_logged(log: Path, bodies: list[bytes]) -> None:
    entries = list(read_entries(log))
    if [entry.type for entry in entries] != ["model.request", "model.response"] * len(bodies):
        raise RuntimeError("The log does not hold a request and a response for each call.")
    last = ModelRequested.model_validate(entries[-2].data)
    if request_body(last, lambda digest: read_blob(log, digest)) != json.loads(bodies[-1]):
        raise RuntimeError("The last request cannot be rebuilt from the log.")
