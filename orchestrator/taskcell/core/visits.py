"""What a visitor may ask of a running guest, and the frames that a visit is made of.

The host answers a visit with READY or ERROR. After READY both sides send DATA, and EOF when they have no
more. A command or an SFTP server ends with EXIT. ERROR may come at any time, and nothing follows it.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Annotated, Literal, Protocol, Self, TypeVar

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from taskcell.core.errors import BadInput
from taskcell.core.text import one_line
from taskcell.core.units import KIB, MIB, format_size
from taskcell.core.value import Value

MAX_PAYLOAD = MIB
MAX_VISIT = 256 * KIB  # as JSON
# Of a command's input, the host holds this much unread. Within it, RESIZE and SIGNAL never wait.
INPUT_WINDOW = 4 * MIB

Via = Literal["api", "ssh", "console"]
DoorState = Literal["starting", "ready", "paused", "closing"]

_Message = TypeVar("_Message", bound=Value)
_Text = Annotated[str, Field(max_length=30_000, pattern=r"^[^\x00]*$")]
_Name = Annotated[str, Field(max_length=256, pattern=r"^[^\x00=]+$")]
_Cells = Annotated[int, Field(ge=1, le=10_000)]


class Terminal(Value):
    rows: _Cells = 24
    columns: _Cells = 80
    term: Annotated[str, Field(pattern=r"^[\w.+-]{1,64}$")] = "xterm-256color"


class ExecVisit(Value):
    """`command` is a line for bash, and `argv` runs with no shell. With neither, bash reads the input."""

    kind: Literal["exec"] = "exec"
    command: _Text | None = None
    argv: Annotated[tuple[_Text, ...], Field(max_length=4096)] = ()
    cwd: _Text | None = None  # from the workspace
    env: Annotated[dict[_Name, _Text], Field(max_length=256)] = Field(default_factory=dict)
    terminal: Terminal | None = None
    paced: bool = False  # the host sends TAKEN, so that the visitor can keep within INPUT_WINDOW

    @model_validator(mode="after")
    def _one_program(self) -> Self:
        if self.command is not None and self.argv:
            raise ValueError("give command or argv, not both")
        return self


class PortVisit(Value):
    kind: Literal["port"] = "port"
    port: Annotated[int, Field(ge=1, le=65535)]


class SftpVisit(Value):
    kind: Literal["sftp"] = "sftp"


class ProviderVisit(Value):
    kind: Literal["provider"] = "provider"


class BridgeVisit(Value):
    kind: Literal["bridge"] = "bridge"


class ModelVisit(Value):
    kind: Literal["model"] = "model"


Visit = ExecVisit | PortVisit | SftpVisit | ProviderVisit | BridgeVisit | ModelVisit


class Tag(IntEnum):
    DATA = 0  # stdin or stdout, or a port's bytes
    STDERR = 1
    EOF = 2
    RESIZE = 3  # Resize
    SIGNAL = 4  # Signal
    EXIT = 5  # Exit
    ERROR = 6  # Error
    READY = 7
    TAKEN = 8  # Taken


class Resize(Value):
    rows: _Cells
    columns: _Cells


class Signal(Value):
    number: Annotated[int, Field(ge=1, le=64)]  # as Linux numbers them


class Exit(Value):
    code: int  # 128 + N after signal N


class Error(Value):
    message: str


class Taken(Value):
    count: int  # further bytes of input that have left the host; 0 while any visit's window is full


_TAGS: dict[type[Value], Tag] = {
    Resize: Tag.RESIZE,
    Signal: Tag.SIGNAL,
    Exit: Tag.EXIT,
    Error: Tag.ERROR,
    Taken: Tag.TAKEN,
}


@dataclass(frozen=True)
class Frame:
    tag: Tag
    payload: bytes = b""

    @classmethod
    def of(cls, message: Resize | Signal | Exit | Error | Taken) -> Self:
        return cls(_TAGS[type(message)], message.model_dump_json().encode())

    @classmethod
    def decode(cls, data: bytes) -> Self:
        if len(data) > MAX_PAYLOAD + 1:
            raise BadInput(f"A frame may carry {format_size(MAX_PAYLOAD)}. Send the data in smaller pieces.")
        try:
            return cls(Tag(data[0]), data[1:])
        except (IndexError, ValueError):
            raise BadInput("A frame must begin with a known tag. Use a client of this version.") from None

    def encode(self) -> bytes:
        return bytes([self.tag]) + self.payload

    def read(self, kind: type[_Message]) -> _Message:
        try:
            return kind.model_validate_json(self.payload)
        except ValidationError as error:
            raise BadInput(f"A {self.tag.name} frame is malformed: {_first_fault(error)}.") from None


class Pipe(Protocol):
    """One task may send while another receives."""

    async def send(self, frame: Frame) -> None:
        """Waits for room. Raises `ConnectionError`, or drops the frame, if the other end has gone."""

    async def receive(self) -> Frame | None:
        """None once the other end has gone."""


def parse_visit(text: str | bytes) -> Visit:
    if len(text) > MAX_VISIT:
        raise BadInput(f"A visit must fit in {format_size(MAX_VISIT)}. Send a long script as input.")
    try:
        return _visits().validate_json(text)
    except ValidationError as error:
        raise BadInput(f"The visit is malformed: {_first_fault(error)}.") from None


@cache
def _visits() -> TypeAdapter[Visit]:
    return TypeAdapter(Annotated[Visit, Field(discriminator="kind")])


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return one_line(": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"]))))
