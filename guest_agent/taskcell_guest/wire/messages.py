"""What the guest's services say on their streams.

The host opens a stream with a call as its JSON arguments, and may then send raw bytes (stdin, a file's
content). The guest answers in records, of which the last is a `RESULT` or a `REFUSAL`.
"""

import json
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import ClassVar, Literal, Self

from taskcell_guest.wire.frames import ProtocolError
from taskcell_guest.wire.stream import CHUNK, Request, Stream

User = Literal["agent", "root"]
Root = Literal["image", "system"]

_RECORD = struct.Struct(">BI")  # tag, length
MAX_RECORD = CHUNK - _RECORD.size


class Tag(IntEnum):
    STARTED = 1
    STDOUT = 2
    STDERR = 3
    RESULT = 4
    REFUSAL = 5


async def write_record(stream: Stream, tag: Tag, body: bytes) -> None:
    await stream.write(_RECORD.pack(tag, len(body)) + body)


async def read_record(stream: Stream) -> tuple[Tag, bytes] | None:
    """None if the stream ends first. Takes a whole record or nothing, so it is safe to cancel."""
    if len(header := await stream.peek(_RECORD.size)) < _RECORD.size:
        return None
    tag, length = _RECORD.unpack(header)
    if tag not in set(Tag) or length > MAX_RECORD:
        raise ProtocolError("a record has a bad header")
    size = _RECORD.size + length
    if len(await stream.peek(size)) < size:
        return None
    return Tag(tag), (await stream.read(size))[_RECORD.size :]


@dataclass(frozen=True)
class Message:
    def __bytes__(self) -> bytes:
        return json.dumps(vars(self), ensure_ascii=False, default=_plain).encode(errors="surrogatepass")


def _plain(value: Message | Mapping[str, str]) -> dict[str, object]:
    return vars(value) if isinstance(value, Message) else dict(value)


@dataclass(frozen=True)
class Call(Message):
    """From the host, which the guest trusts. The host validates the answers."""

    service: ClassVar[str]

    def request(self) -> Request:
        return Request(self.service, bytes(self))

    @classmethod
    def of(cls, stream: Stream) -> Self:
        return cls(**json.loads(stream.request.arguments))


@dataclass(frozen=True)
class Mount(Call):
    """The part of `Activate` that needs no identity, ahead of time."""

    service = "mount"
    time_ns: int
    entropy: str  # hex


@dataclass(frozen=True)
class Activate(Call):
    service = "activate"
    hostname: str
    time_ns: int
    entropy: str  # hex
    machine_id: str


@dataclass(frozen=True)
class Pause(Call):
    """The VM is about to stop. Until `Resume`, no time counts towards a timeout."""

    service = "pause"


@dataclass(frozen=True)
class Resume(Call):
    service = "resume"
    time_ns: int


@dataclass(frozen=True)
class Terminal(Message):
    """A controlling terminal. All output comes as stdout, and input has no end but the ^D that is typed."""

    rows: int = 24
    columns: int = 80
    term: str = "xterm-256color"  # becomes TERM

    def __post_init__(self) -> None:
        _check_size(self.rows, self.columns)


def _check_size(rows: int, columns: int) -> None:
    if not (0 <= rows <= 0xFFFF and 0 <= columns <= 0xFFFF):
        raise ValueError("a terminal has from 0 to 65535 rows, and as many columns")


@dataclass(frozen=True)
class Command(Call):
    """`env` is added to HOME, USER and a standard PATH. `argv[0]` is looked up on that PATH.

    A command that cannot be started ends with 126 or 127 and says why on stderr, as in a shell.
    """

    service = "exec"
    argv: Sequence[str]
    cwd: str = "/workspace"
    env: Mapping[str, str] = field(default_factory=dict)
    user: User = "agent"
    root: Root = "image"
    timeout: float | None = None  # seconds, after which its whole process tree is killed
    resident: str | None = None  # a name under which it outlives its stream, to be attached again
    terminal: Terminal | None = None

    @classmethod
    def of(cls, stream: Stream) -> Self:
        fields = json.loads(stream.request.arguments)
        terminal = fields.pop("terminal", None)
        return cls(**fields, terminal=terminal and Terminal(**terminal))


@dataclass(frozen=True)
class Attach(Call):
    service = "attach"
    resident: str


@dataclass(frozen=True)
class Signal(Call):
    """Has a stream of its own, so that it never queues behind unread stdin."""

    service = "signal"
    job: int
    number: int


@dataclass(frozen=True)
class Resize(Call):
    service = "resize"
    job: int
    rows: int
    columns: int

    def __post_init__(self) -> None:
        _check_size(self.rows, self.columns)


@dataclass(frozen=True)
class Dial(Call):
    """After a `STARTED` record, the stream carries the connection's own bytes, both ways."""

    service = "dial"
    host: str
    port: int


@dataclass(frozen=True)
class Kill(Call):
    service = "kill"
    job: int | None  # None for every job


@dataclass(frozen=True)
class Put(Call):
    service = "put"
    path: str
    mode: int
    user: User


@dataclass(frozen=True)
class Lay(Call):
    """The files' contents follow on the stream, one after another. Paths are those of the system root."""

    service = "lay"
    folders: Sequence[str]  # parents first
    files: Sequence[tuple[str, int]]  # path and size
    user: User


@dataclass(frozen=True)
class Get(Call):
    service = "get"
    path: str
    user: User


@dataclass(frozen=True)
class Equip(Call):
    """An `Equipment` follows on the stream, since it may not fit in a frame."""

    service = "equip"


@dataclass(frozen=True)
class Equipment(Message):
    authorities: Sequence[tuple[str, str]]  # OpenSSL's hash of the subject, and the PEM
    files: Mapping[str, str]  # by path, in hex
    lines: Mapping[str, str]  # by path: a line to add to that file, unless it has it


@dataclass(frozen=True)
class Freeze(Call):
    service = "freeze"


@dataclass(frozen=True)
class CheckHealth(Call):
    service = "health"


@dataclass(frozen=True)
class Done(Message):
    """The result of a call that has nothing to tell."""


@dataclass(frozen=True)
class Refusal(Message):
    errno: int
    message: str


@dataclass(frozen=True)
class Started(Message):
    job: int


@dataclass(frozen=True)
class Exit(Message):
    code: int  # 128 + N after signal N
    timed_out: bool = False
    oom: bool = False  # it failed, and the kernel killed something for memory while it ran

    def __post_init__(self) -> None:
        if not 0 <= self.code <= 255:
            raise ValueError("an exit code is from 0 to 255")


@dataclass(frozen=True)
class Health(Message):
    oom_kills: int
    disk_full: bool  # now, or at any time that the agent looked
