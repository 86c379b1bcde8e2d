"""The host's say in each provider request, and its record of them. It moves no bytes."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar, get_args

from taskcell.core.actions import FileMode
from taskcell.core.events.provider import FileWriteAsked, ProcessExited, ProcessSpawned, ResultSpilled
from taskcell.core.events.visits import TerminalRecorded
from taskcell.core.journal import Journal
from taskcell.core.text import one_line
from taskcell.core.visits import Terminal
from taskcell.policy.document import Policy
from taskcell.run.oversight.passes import Passes
from taskcell.run.sandbox import provider_messages as messages
from taskcell.run.sandbox.asciicast import Asciicast
from taskcell.run.sandbox.provider_messages import (
    EditFile,
    Hello,
    Reply,
    Request,
    Resize,
    Spawn,
    SpawnTerminal,
    Spill,
    Use,
    WriteFile,
)

MAX_PROCESSES = 256
MAX_TERMINALS = 16  # each one's recording is held in memory

_MODES: tuple[FileMode, ...] = get_args(FileMode)  # narrowest first
_Act = TypeVar("_Act", bound=Spawn | SpawnTerminal | WriteFile | EditFile)


class Refused(Exception):
    """The request goes no further, and dsh is told why. The visit goes on."""


class Policies(Protocol):
    policy: Policy
    version: int


@dataclass(frozen=True)
class _Process:
    mode: FileMode
    cast: Asciicast | None


class Ledger:
    def __init__(
        self, journal: Journal, policies: Policies, passes: Passes, visit: int, env: Mapping[str, str]
    ) -> None:
        self._journal = journal
        self._policies = policies
        self._passes = passes
        self._visit = visit
        self._env = dict(env)
        self._open: dict[str, _Process] = {}

    async def admit(self, request: Request) -> Request:
        """Returns what the guest is to be sent, once that is in the log."""
        match request:
            case Hello() if request.protocol != messages.PROTOCOL:
                raise Refused("The plugin is from another version of taskcell. Install the server's.")
            case Hello():
                return request.model_copy(update={"env": self._env})
            case Spawn() | SpawnTerminal():
                return await self._spawn(request)
            case WriteFile() | EditFile():
                return await self._write(request)
            case Spill():
                content = await self._journal.put_blob(request.content.encode())
                await self._journal.append(ResultSpilled(visit=self._visit, content=content))
            case Resize() if cast := self._cast(request.handle):
                cast.resize(request.rows, request.cols)
            case Use(carries_input=True) if process := self._open.get(request.handle):
                # A process keeps the mounts that it started with, so a shell would outlive a narrowing.
                if self._cap(process.mode) != process.mode:
                    raise Refused(f"The policy no longer allows {process.mode}. Close this and open another.")
            case Use(op="release"):
                await self._release(request.handle)
        return request

    async def observe(self, request: Use, reply: Reply) -> None:
        """Raises `ValidationError` if a value that the log needs is malformed."""
        if reply.value is None:
            return
        if request.op == "read" and (cast := self._cast(request.handle)):
            cast.output(messages.CHUNK.validate_python(reply.value))
        elif request.op == "wait":
            end = messages.Outcome.model_validate(reply.value)
            await self._journal.append(
                ProcessExited(
                    visit=self._visit, handle=request.handle, exit_code=end.exit_code, signal=end.signal
                )
            )

    async def close(self) -> None:
        """Keeps the recordings of the terminals that are still open."""
        for handle in list(self._open):
            await self._release(handle)

    async def _spawn(self, asked: Spawn | SpawnTerminal) -> Request:
        if asked.handle in self._open:
            raise Refused("That handle is in use.")
        if len(self._open) >= MAX_PROCESSES:
            raise Refused(f"{MAX_PROCESSES} processes are running in the sandbox. End some.")
        cast = None
        if isinstance(asked, SpawnTerminal):
            if sum(process.cast is not None for process in self._open.values()) >= MAX_TERMINALS:
                raise Refused(f"{MAX_TERMINALS} terminals are open in the sandbox. Close some.")
            cast = Asciicast(Terminal(rows=asked.terminal.rows, columns=asked.terminal.cols))
        request, version = self._capped(asked), self._policies.version
        await self._journal.append(
            ProcessSpawned(
                visit=self._visit,
                request=await self._journal.put_blob(messages.encode(request)),
                asked_mode=asked.mode,
                mode=request.mode,
                policy_version=version,
                handle=request.handle,
                command=one_line(shlex.join(request.argv), 500),
                terminal=cast is not None,
            )
        )
        self._open[request.handle] = _Process(request.mode, cast)
        return request

    async def _write(self, asked: WriteFile | EditFile) -> Request:
        request, version = self._capped(asked), self._policies.version
        # dsh's file system writes to the key when it has no limits, and otherwise resolves the name again.
        unlimited = request.mode == "danger-full-access"
        await self._journal.append(
            FileWriteAsked(
                visit=self._visit,
                request=await self._journal.put_blob(messages.encode(request)),
                asked_mode=asked.mode,
                mode=request.mode,
                policy_version=version,
                operation="write" if isinstance(request, WriteFile) else "edit",
                path=request.target.target_key if unlimited else request.target.display_path,
            )
        )
        return request

    async def _release(self, handle: str) -> None:
        if cast := self._cast(handle):
            digest = await self._journal.put_blob(bytes(cast))
            await self._journal.append(TerminalRecorded(visit=self._visit, cast=digest, cut=cast.cut))
        self._open.pop(handle, None)

    def _cast(self, handle: str) -> Asciicast | None:
        return process.cast if (process := self._open.get(handle)) else None

    def _cap(self, mode: FileMode) -> FileMode:
        return min(mode, self._policies.policy.mode, key=_MODES.index)

    def _capped(self, request: _Act) -> _Act:
        mode = self._cap(request.mode)
        if mode == request.mode or self._take_pass(request):
            return request
        return request.model_copy(update={"mode": mode})  # type: ignore[return-value]

    def _take_pass(self, request: Spawn | SpawnTerminal | WriteFile | EditFile) -> bool:
        """Whether an approved escalation covers it."""
        mode, version = request.mode, self._policies.version
        if isinstance(request, WriteFile | EditFile):
            return self._passes.take_for_file(mode, version, request.target.display_path)
        is_bash_call = isinstance(request, Spawn) and request.argv[:-1] == ["bash", "-c"]
        return is_bash_call and self._passes.take_for_command(mode, version, request.argv)
