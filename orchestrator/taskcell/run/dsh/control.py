"""dsh's own control protocol: JSON-RPC, a message a line, on its stdin and stdout."""

import secrets
from collections.abc import AsyncGenerator, Coroutine, Mapping
from contextlib import aclosing, suppress
from typing import Any, cast

from taskcell.core.errors import RunFailure
from taskcell.core.reasons import ReasonCode
from taskcell.core.text import one_line
from taskcell.core.units import KIB
from taskcell.gateway.guest_json import compact, parse_object
from taskcell.run.dsh.lines import LineSplitter
from taskcell.run.sandbox.racing import first
from taskcell.vm.guest_process import Output, Process

# Answers are short. The long lines are copies of session events, which the bridge reports already.
_MAX_LINE = 256 * KIB
_KEPT_STDERR = 2 * KIB


class DshFailure(RunFailure):
    """dsh ended, refused a request, or broke a protocol."""

    def __init__(self, message: str) -> None:
        super().__init__(ReasonCode.AGENT_FAILED, message)


class Control:
    """One request at a time. dsh's output is read only while a request is open, and waits otherwise."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self._lines = LineSplitter(_MAX_LINE)
        self._stderr = b""

    async def request(self, method: str, params: Mapping[str, object]) -> None:
        request = secrets.token_hex(8)  # so that no answer to an earlier host can pass for this one's
        await self.process.write(
            compact({"jsonrpc": "2.0", "id": request, "method": method, "params": params}) + b"\n"
        )
        await self._read_until(request)

    async def while_alive(self, work: Coroutine[Any, Any, None]) -> None:
        """Wait for something that dsh must bring about, or until it has ended."""
        await first(work, self._read_until(None))

    async def _read_until(self, request: str | None) -> None:
        async with aclosing(cast(AsyncGenerator[Output, None], self.process.output())) as output:
            async for name, data in output:
                if name == "stderr":
                    self._stderr = (self._stderr + data)[-_KEPT_STDERR:]
                elif request and any(_answers(line, request) for line in self._lines.feed(data)):
                    return
        ending = await self.process.wait()
        how = "ran out of memory" if ending.oom else f"ended with exit code {ending.code}"
        said = one_line(self._stderr.decode(errors="replace"), _KEPT_STDERR)
        raise DshFailure(f"dsh {how}" + (f", after saying: {said}" if said else "."))


def _answers(line: bytes | None, request: str) -> bool:
    message = {}
    if line and request.encode() in line:
        with suppress(ValueError):
            message = parse_object(line)
    if message.get("id") != request:
        return False
    if (error := message.get("error")) is not None:
        text = error.get("message") if isinstance(error, dict) else error
        raise DshFailure(f"dsh reported an error: {one_line(str(text), 600)}")
    return True
