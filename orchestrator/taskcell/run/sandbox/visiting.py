"""One visit, from the policy's leave to its last entry in the log."""

import asyncio
import logging
import shlex
import time
from dataclasses import dataclass
from typing import Any

from taskcell.core.actions import ToolAction
from taskcell.core.errors import Conflict, LogUnavailable, RunFailure, TaskcellError, VmFailure
from taskcell.core.events.visits import TerminalRecorded, VisitEnded, VisitRefused, VisitStarted
from taskcell.core.journal import Journal
from taskcell.core.principal import Principal
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.visits import Error, ExecVisit, Exit, Frame, PortVisit, Via, Visit
from taskcell.gateway.model import ModelRoute
from taskcell.run.context import Context
from taskcell.run.guests.run_vm import RunVm
from taskcell.run.oversight.halt import Halt
from taskcell.run.sandbox import hosts
from taskcell.run.sandbox.commands import Trace, argv_of
from taskcell.run.sandbox.racing import first
from taskcell.run.sandbox.stay import Stay
from taskcell.run.sandbox.streams import PipeStream

logger = logging.getLogger(__name__)

LEFT = "The visitor left."


@dataclass(frozen=True)
class Inside:
    """What is behind an open door."""

    context: Context
    vm: RunVm
    route: ModelRoute | None
    journal: Journal  # the run's, within the quota that all visits share


class Visiting:
    def __init__(self, visit: Visit, stream: PipeStream, by: Principal, via: Via) -> None:
        self._visit = visit
        self._stream = stream
        self._by = by
        self._asked = {"principal": by, "via": via, "kind": visit.kind, **_particulars(visit)}
        self._halt = Halt()

    def end(self, why: str) -> None:
        """Interrupts the serving, and never the logging."""
        self._halt.trigger(Reason(code=ReasonCode.CANCELLED, message=why))

    async def listen(self) -> None:
        try:
            await self._stream.listen()
        except TaskcellError as error:
            self.end(str(error))
        finally:
            self.end(LEFT)

    async def attend(self, inside: Inside) -> Frame | None:
        """Returns the visitor's last frame, once all is in the log."""
        try:
            await self._ask_leave(inside)
            return await self._stay(inside)
        except TaskcellError as error:
            if isinstance(error, RunFailure) and _ends_the_run(error):
                inside.context.halt.trigger(error.reason)
            return Frame.of(Error(message=str(error)))

    async def _ask_leave(self, inside: Inside) -> None:
        if not isinstance(self._visit, ExecVisit):
            return
        action = ToolAction(tool="bash", arguments={"command": self._asked["command"]})
        async with self._halt.scope():
            ruling = await inside.context.switch.permit(action)
        if ruling.outcome != "allowed-once":
            await inside.journal.append(VisitRefused(**self._asked, why=ruling.why))
            raise Conflict(f"The policy does not allow this command: {ruling.why}. See its rules for bash.")

    async def _stay(self, inside: Inside) -> Frame | None:
        self._halt.check()
        seq = await inside.journal.append(VisitStarted(**self._asked))
        stay = Stay(inside.context, inside.vm, inside.route, self._by, seq, inside.journal)
        trace, started, failure = Trace(), time.monotonic(), None
        try:
            await first(hosts.serve(self._visit, self._stream, stay, trace), self._interruption())
        except VmFailure as error:
            failure = TaskcellError(f"The VM has failed, so the visit is over. {error}")
        except TaskcellError as error:
            failure = error
        except ConnectionError:
            failure = TaskcellError(LEFT)
        except Exception as error:
            logger.exception("a visit to run %s failed on the host", stay.order.run)
            failure = TaskcellError(f"The host failed ({type(error).__name__}). See the server's log.")
        await self._record(stay, trace, failure, time.monotonic() - started)
        if failure:
            raise failure
        return None if trace.exit_code is None else Frame.of(Exit(code=trace.exit_code))

    async def _interruption(self) -> None:
        async with self._halt.scope():
            await asyncio.Event().wait()

    async def _record(self, stay: Stay, trace: Trace, failure: Exception | None, seconds: float) -> None:
        journal = stay.journal
        if trace.cast:
            cast = await journal.put_blob(bytes(trace.cast))
            await journal.append(TerminalRecorded(visit=stay.visit, cast=cast, cut=trace.cast.cut))
        await journal.append(
            VisitEnded(
                visit=stay.visit,
                exit_code=trace.exit_code,
                cut_short=str(failure) if failure else None,
                bytes_in=self._stream.bytes_in,
                bytes_out=self._stream.bytes_out,
                seconds=round(seconds, 3),
                output=await journal.put_blob(bytes(trace.output)) if trace.output else None,
            )
        )


def _particulars(visit: Visit) -> dict[str, Any]:
    match visit:
        case ExecVisit():
            return {
                "command": shlex.join(argv_of(visit)) if visit.command is None else visit.command,
                "cwd": visit.cwd,
                "variables": tuple(sorted(visit.env)),
                "terminal": visit.terminal,
            }
        case PortVisit():
            return {"port": visit.port}
    return {}


def _ends_the_run(failure: RunFailure) -> bool:
    return isinstance(failure, LogUnavailable) or failure.reason.code is ReasonCode.BUDGET_EXCEEDED
