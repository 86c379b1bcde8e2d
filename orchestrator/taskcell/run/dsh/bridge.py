"""The host's end of the bridge plugin: it logs what dsh reports, and answers what dsh asks."""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from taskcell.core.approvals import Ruling
from taskcell.core.events.agent import SessionOpened
from taskcell.core.journal import Journal
from taskcell.core.units import KIB, MIB, format_size
from taskcell.gateway.guest_json import compact
from taskcell.gateway.http import ByteStream
from taskcell.policy.document import FileMode
from taskcell.run.dsh import messages
from taskcell.run.dsh.control import DshFailure
from taskcell.run.dsh.lines import LineSplitter
from taskcell.run.dsh.permissions import Authority, Permissions, Question
from taskcell.run.dsh.sessions import History, log_event

MAX_MESSAGE = 32 * MIB
MAX_HELD = 64  # questions that wait for an approval
MAX_HELD_BYTES = 4 * MIB  # of them all

_TOO_MUCH = Ruling(outcome="unavailable", why="the calls that wait for approval are too many or too large")


class Stream(ByteStream, Protocol):
    def close(self) -> None: ...


@dataclass(frozen=True)
class _Held:
    task: asyncio.Task[None]
    size: int


class Bridge:
    """Messages are handled in order, each durable before the next is read. So an answer tells the plugin
    that all it said before is in the log, and a guest that floods waits for the disk. Only a question that
    needs an approval is set aside, so that the other sessions go on meanwhile."""

    def __init__(
        self,
        journal: Journal,
        authority: Authority,
        on_event: Callable[[str, dict[str, Any]], None] = lambda session, event: None,
        on_escalation: Callable[[messages.EscalationQuestion], None] = lambda allowed: None,
        history: History | None = None,
    ) -> None:
        self.expected = False
        self._journal = journal
        self._authority = authority
        self._mode: FileMode | None = None  # the last that dsh was sent
        self._permissions = Permissions(journal, authority)
        self._history = history
        self._on_event = on_event
        self._on_escalation = on_escalation
        self._stream: Stream | None = None
        self._connected = asyncio.Event()
        self._ids = itertools.count(1)
        self._awaited: dict[int, asyncio.Event] = {}
        self._held: dict[int, _Held] = {}
        self._failure: BaseException | None = None

    def expect(self) -> None:
        """Take the next connection, and no other: the agent's commands can reach the socket too."""
        self.expected = True

    async def serve(self, stream: Stream) -> None:
        if not self.expected:
            stream.close()
            return
        self.expected, self._stream = False, stream
        self._connected.set()
        try:
            async with asyncio.TaskGroup() as holding:
                with self._authority.watch(self._follow_mode), suppress(ConnectionError):
                    await self._read(stream, holding)
                for held in self._held.values():
                    held.task.cancel()
        except ExceptionGroup as errors:
            self._failure = errors.exceptions[0]
            if not isinstance(self._failure, DshFailure):
                raise self._failure from None
        finally:
            self._failure = self._failure or DshFailure("dsh's bridge to the host was closed.")
            for done in self._awaited.values():
                done.set()
            stream.close()

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()

    async def command(self, kind: str, **fields: object) -> None:
        """Returns when the plugin has carried it out, which it does before it reads any later answer."""
        await self._connected.wait()
        if self._failure is None:
            number = next(self._ids)
            done = self._awaited[number] = asyncio.Event()
            try:
                await self._send(kind=kind, id=number, **fields)
                await done.wait()
            finally:
                del self._awaited[number]
        if self._failure is not None:
            raise self._failure

    async def send_mode(self) -> None:
        """It holds from the next tool call on, in the middle of a turn too. Later changes follow unasked."""
        self._mode = self._authority.policy.mode
        await self.command("mode", mode=self._mode)

    async def _follow_mode(self) -> None:
        if self._mode not in (None, self._authority.policy.mode):
            with suppress(DshFailure):  # with no bridge, no tool runs in any mode
                await self.send_mode()

    async def _read(self, stream: Stream, holding: asyncio.TaskGroup) -> None:
        lines = LineSplitter(MAX_MESSAGE)
        while chunk := await stream.read(64 * KIB):
            for line in lines.feed(chunk):
                try:
                    if line is None:
                        raise ValueError(f"it is over {format_size(MAX_MESSAGE)}")
                    message = messages.parse_message(line)
                except ValueError as error:
                    raise DshFailure(f"dsh sent the host a message that was refused: {error}.") from None
                if isinstance(message, Question) and self._permissions.may_wait(message):
                    await self._hold(message, len(line), holding)
                else:
                    await self._handle(message)
                await asyncio.sleep(0)  # a flood of messages that need no disk must not starve other runs

    async def _handle(self, message: messages.Message) -> None:
        match message:
            case messages.Session(session=session, parent=parent, header=header):
                blob = await self._journal.put_blob(compact(header))
                await self._journal.append(SessionOpened(session=session, parent=parent, header=blob))
            case messages.Happened() if self._history and self._history.holds(message.session, message.event):
                pass  # the log has it already
            case messages.Happened(session=session, event=event):
                await log_event(self._journal, session, event)
                self._on_event(session, event)
            case messages.Flush():
                await self._send(kind="answer", id=message.id)
            case messages.ToolQuestion() | messages.EscalationQuestion():
                await self._answer(message, await self._permissions.decide(message))
            case messages.Withdraw() if message.id in self._held:
                self._held[message.id].task.cancel()
            case messages.Done() if message.id in self._awaited:
                self._awaited[message.id].set()

    async def _hold(self, question: Question, size: int, holding: asyncio.TaskGroup) -> None:
        if question.id in self._held:
            raise DshFailure("dsh sent the host a message that was refused: its id is in use.")
        if len(self._held) >= MAX_HELD or size + sum(h.size for h in self._held.values()) > MAX_HELD_BYTES:
            await self._permissions.record(question, _TOO_MUCH)
            await self._answer(question, _TOO_MUCH)
            return
        task = holding.create_task(self._handle(question))
        self._held[question.id] = _Held(task, size)
        task.add_done_callback(lambda _: self._held.pop(question.id))

    async def _answer(self, question: Question, ruling: Ruling) -> None:
        if isinstance(question, messages.EscalationQuestion):
            if ruling.outcome == "allowed-once":
                self._on_escalation(question)
            await self._send(kind="answer", id=question.id, outcome=ruling.outcome)
        elif ruling.outcome == "allowed-once":
            await self._send(kind="answer", id=question.id, allowed=True)
        else:
            reason = f"taskcell did not run this call ({ruling.outcome}): {ruling.why}"
            await self._send(kind="answer", id=question.id, allowed=False, reason=reason)

    async def _send(self, **message: object) -> None:
        assert self._stream is not None
        with suppress(ConnectionError):  # the reader meets it too
            await self._stream.write(compact(message) + b"\n")
