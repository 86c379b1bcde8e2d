"""Whether two conversations with a model differ in anything but noise. Pure."""

import difflib
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

from taskcell.core.text import printable
from taskcell.run.dsh.sessions import main_argument

_DIFF_LINES, _DIFF_WIDTH = 24, 200
_COMPARED_LINES = 200  # from the first that differs; difflib is quadratic
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_NOISE = re.compile(
    "|".join(
        f"(?P<{name}>{pattern})"
        for name, pattern in {
            "id": r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|(?<=\bsession-)[0-9a-f]{32}\b",
            "date": r"\b\d{4}-\d\d-\d\d(?!\d)|"
            rf"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?{_MONTH} {{1,2}}\d\d?(?: \d\d:\d\d(?::\d\d)?)?\b",
            "time": r"(?<![\d:])\d\d?:\d\d:\d\d(?:[.,]\d{1,9})?(?![\d:])",
            "duration": r"(?<![\w.])(?:\d{1,4}m ?)?\d{1,9}(?:\.\d{1,9})? ?"
            r"(?:[nuµm]?s|secs?|seconds?|milliseconds?)\b|(?<=duration_ms):? [\d.]{1,24}",
            "address": r"\b0x[0-9a-f]{8,16}\b",
            "temporary": r"(?<=/tmp/)(?:tmp\.?|pip-[a-z-]{1,20}|go-build|dsh-)[\w-]{6,40}",
            "commit": r"(?<=\S )[0-9a-f]{7,12}(?=\] )",  # as `git commit` prints it
        }.items()
    )
)


@dataclass(frozen=True)
class Part:
    """A message's text, or one tool's result."""

    text: str
    answers: str | None = None  # the id of the tool call


@dataclass(frozen=True)
class Message:
    role: str
    parts: tuple[Part, ...]  # without noise
    calls: tuple[tuple[str, str, str], ...]  # each id, tool and arguments

    @classmethod
    def of(cls, message: object) -> "Message":
        """From either wire. A system message is the harness's own, and its text is left out."""
        fields = _object(message)
        role = str(fields.get("role"))
        parts = () if role in ("system", "developer") else _parts(fields)
        return cls(role, tuple(Part(quiet(part.text), part.answers) for part in parts), tuple(_calls(fields)))

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(ascii(self).encode()).digest()


@dataclass(frozen=True)
class Difference:
    where: str
    tool: str | None
    diff: str


def quiet(text: str) -> str:
    """With a label in place of each thing that differs from one run to the next for no reason."""
    return _NOISE.sub(lambda found: f"<{found.lastgroup}>", text)


def first_difference(recorded: Sequence[Message], replayed: Sequence[Message]) -> Difference | None:
    calls: dict[str | None, tuple[str, str]] = {}
    nothing = Message("none", (), ())
    for number, (then, now) in enumerate(zip_longest(recorded, replayed, fillvalue=nothing), 1):
        calls |= {id: (tool, arguments) for id, tool, arguments in then.calls}
        if then == now:
            continue
        for old, new in zip_longest(then.parts, now.parts, fillvalue=Part("")):
            if old == new:
                continue
            if old.answers == new.answers and old.answers in calls:
                tool, arguments = calls[old.answers]
                call = f"{tool}: {main_argument(arguments) or arguments}"
                return Difference(f"`{call}` gave another result", tool, _diff(old.text, new.text))
            return Difference(f"message {number} differs", None, _diff(old.text, new.text))
        return Difference(f"message {number} is of another kind, or calls other tools", None, "")
    return None


def _diff(recorded: str, replayed: str) -> str:
    old, new = recorded.split("\n"), replayed.split("\n")
    same = next((at for at, pair in enumerate(zip_longest(old, new)) if pair[0] != pair[1]), 0)
    window = slice(max(0, same - 2), same + _COMPARED_LINES)
    lines = difflib.unified_diff(old[window], new[window], n=2, lineterm="")
    # A long line is shown from just before the place where it differs.
    pair = (side[same] if same < len(side) else "" for side in (old, new))
    column = next((at for at, each in enumerate(zip(*pair, strict=False)) if each[0] != each[1]), 0)
    skip = column - _DIFF_WIDTH // 2 if column > _DIFF_WIDTH - 20 else 0
    shown = (
        "..." if line.startswith("@@") else line[0] + "…" * bool(skip) + line[1 + skip :][:_DIFF_WIDTH]
        for line in islice(lines, 3, 3 + _DIFF_LINES)
    )
    return printable("\n".join(shown)).rstrip()


def _parts(fields: dict[str, object]) -> Iterator[Part]:
    content = fields.get("content")
    if fields.get("role") == "tool":
        yield Part(_text(content), str(fields.get("tool_call_id")))
        return
    for block in map(_object, content) if isinstance(content, list) else [{"text": content}]:
        if block.get("type") == "tool_result":
            yield Part(_text(block.get("content")), str(block.get("tool_use_id")))
        elif block.get("type") != "tool_use":
            yield Part(_text([block]))


def _calls(fields: dict[str, object]) -> Iterator[tuple[str, str, str]]:
    for block in _objects(fields.get("content")):
        if block.get("type") == "tool_use":
            yield str(block.get("id")), str(block.get("name")), json.dumps(block.get("input"))
    for call in _objects(fields.get("tool_calls")):
        function = _object(call.get("function"))
        yield str(call.get("id")), str(function.get("name")), str(function.get("arguments"))


def _text(content: object) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(str(block.get("text") or f"[{block.get('type', '')}]") for block in _objects(content))


def _object(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[dict[str, object]]:
    return list(map(_object, value)) if isinstance(value, list) else []
