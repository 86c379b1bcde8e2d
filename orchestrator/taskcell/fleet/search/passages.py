"""What of a run is worth finding. The conversation is the gateway's copy, so any agent's is found."""

import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from taskcell.core.events import event_of
from taskcell.core.events.base import Event
from taskcell.core.events.lifecycle import CheckFinished, CommandFinished
from taskcell.core.events.model import Link, ModelRequested, ModelResponded, Reply
from taskcell.core.events.visits import VisitEnded, VisitStarted
from taskcell.core.result import Result
from taskcell.core.task import TaskSpec
from taskcell.fleet.search.views import Kind
from taskcell.proof import read_blob, read_entries
from taskcell.proof.entries import lines
from taskcell.proof.layout import PATCH, REPORT

MAX_PASSAGES = 4000
# In characters. Each kind has its own, so that no flood of one keeps another out.
BUDGETS: dict[Kind, int] = {
    "prompt": 64_000,
    "reason": 16_000,
    "report": 64_000,
    "path": 64_000,
    "message": 96_000,
    "tool": 96_000,
    "command": 96_000,
    "output": 192_000,
}

_PASSAGE = 2000  # characters; far within the positions that a tsvector can hold
_ONE_TEXT = 12_000  # characters of one entry of the log, half from each end
_READ = (ModelRequested, ModelResponded, CommandFinished, CheckFinished, VisitStarted, VisitEnded)
_RESULTS = ("tool", "tool_result", "function_call_output")  # as a message's role, or a part's type
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_DIFF = re.compile(rb'diff --git "?a/(.+?)"? "?b/(.+?)"?\n')


@dataclass(frozen=True)
class Passage:
    kind: Kind
    seq: int | None
    text: str


class Passages:
    """In the order in which they make a snippet."""

    def __init__(self, spec: TaskSpec, result: Result) -> None:
        self.found: list[Passage] = []
        self._left = dict(BUDGETS)
        self._seen: set[str] = set()
        self._links: set[str] = set()
        self._add("prompt", "\n".join(filter(None, (spec.prompt, spec.command))) or spec.title)
        self._add("reason", "\n".join(f"{reason.code}: {reason.message}" for reason in result.reasons))

    def read(self, folder: Path) -> None:
        """Blocks. If it raises, what it had found by then stays."""
        if (folder / REPORT).exists():
            self._add("report", (folder / REPORT).read_text(errors="replace"))
        if (folder / PATCH).exists():
            self._add("path", "\n".join(dict.fromkeys(_changed_paths(folder / PATCH))))
        for entry in read_entries(folder, types={kind.type for kind in _READ}):
            for kind, text in self._texts(folder, event_of(entry)):
                self._add(kind, text, entry.seq)

    def _texts(self, folder: Path, event: Event | None) -> Iterator[tuple[Kind, str]]:
        def output(digest: str | None) -> str:
            wanted = digest is not None and self._left["command"] > 0
            return read_blob(folder, str(digest)).decode(errors="replace") if wanted else ""

        match event:
            case ModelResponded():
                reply = Reply.model_validate_json(read_blob(folder, event.reply), extra="ignore")
                yield "message", reply.text
                for call in reply.tool_calls:
                    yield "tool", f"{call.name}: {_arguments(call.arguments)}"
            case ModelRequested() if self._left["output"] > 0:
                for message in self._new_messages(folder, event.conversation):
                    yield "output", "\n".join(_tool_results(json.loads(read_blob(folder, message))))
            case CommandFinished():
                yield "command", f"{event.result.command}\n{output(event.result.output)}"
            case VisitStarted():
                yield "command", event.command or ""
            case VisitEnded():
                yield "command", output(event.output)

    def _new_messages(self, folder: Path, digest: str | None) -> list[str]:
        messages = []
        while digest is not None and digest not in self._links:
            self._links.add(digest)
            link = Link.model_validate_json(read_blob(folder, digest))
            messages.append(link.message)
            digest = link.previous
        return messages[::-1]

    def _add(self, kind: Kind, text: str, seq: int | None = None) -> None:
        room = self._left[kind] if seq is None else min(self._left[kind], _ONE_TEXT)
        if room <= 0:
            return
        if len(text) > room:
            text = f"{text[: room // 2]} … {text[len(text) - room // 2 :]}"
        text = " ".join(_UNSTORABLE.sub(" ", _COLOUR.sub("", text)).split())
        if text not in self._seen:
            self._seen.add(text)
            self._left[kind] -= len(text)
            pieces = textwrap.wrap(text, _PASSAGE, break_on_hyphens=False)
            self.found += [Passage(kind, seq, piece) for piece in pieces[: MAX_PASSAGES - len(self.found)]]


def _changed_paths(patch: Path) -> Iterator[str]:
    with patch.open("rb") as file:
        for match in filter(None, map(_DIFF.fullmatch, lines(file))):
            for path in match.groups():  # git spells an unusual byte as C does
                yield (
                    path.decode("unicode_escape", "replace")
                    .encode("latin-1", "replace")
                    .decode(errors="replace")
                )


def _arguments(arguments: str) -> str:
    """Their values as plain text, or else a line break would be the letter n."""
    try:
        return " ".join(_strings(json.loads(arguments)))
    except (ValueError, RecursionError):
        return arguments


def _tool_results(part: JsonValue) -> Iterator[str]:
    if isinstance(part, list):
        for each in part:
            yield from _tool_results(each)
    elif isinstance(part, dict) and (part.get("role") in _RESULTS or part.get("type") in _RESULTS):
        content = part.get("content", part.get("output"))
        for block in content if isinstance(content, list) else [content]:
            yield from _strings(block.get("text") if isinstance(block, dict) else block)
    elif isinstance(part, dict):
        yield from _tool_results(part.get("content"))


def _strings(value: JsonValue) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
