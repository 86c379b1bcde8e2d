"""dsh's session events as log entries, and a session's file rebuilt from those entries."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from taskcell.core.events.agent import SessionEvent, SessionOpened, ToolCalled
from taskcell.core.events.base import Event
from taskcell.core.events.lifecycle import PhaseStarted
from taskcell.core.events.lineage import ParentAdopted
from taskcell.core.journal import Journal
from taskcell.core.text import one_line
from taskcell.core.units import KIB
from taskcell.gateway.guest_json import compact, parse_object

_MAX_INLINE = KIB
_MAX_INLINE_BRACKETS = 30
_SURROGATE = re.compile(rb"\\ud[89a-f]")  # a lone one cannot be written to the log's UTF-8
_MAIN_ARGUMENTS = (
    "command",
    "text",
    "pattern",
    "file_path",
    "path",
    "description",
    "name",
    "job_id",
    "sessionId",
)


@dataclass(frozen=True)
class History:
    """A session as an earlier run left it."""

    session: str
    file: bytes
    events: int

    def holds(self, session: str, event: dict[str, Any]) -> bool:
        """dsh reports a resumed session from its first event, whose `seq` is 0."""
        return session == self.session and isinstance(seq := event.get("seq"), int) and seq < self.events


async def log_event(journal: Journal, session: str, event: dict[str, Any]) -> None:
    content = compact(event)
    small = len(content) <= _MAX_INLINE and content.count(b"{") + content.count(b"[") <= _MAX_INLINE_BRACKETS
    inline = event if small and not _SURROGATE.search(content) else None
    blob = await journal.put_blob(content) if inline is None else None
    kind = one_line(_string(event, "type"), 100)
    if kind != "tool/call":
        await journal.append(SessionEvent(session=session, kind=kind, event=inline, blob=blob))
        return
    await journal.append(
        ToolCalled(
            session=session,
            kind=kind,
            event=inline,
            blob=blob,
            call=one_line(_string(event, "data", "callId"), 200),
            tool=one_line(_string(event, "data", "name"), 200),
            summary=main_argument(_string(event, "data", "arguments")),
        )
    )


def assistant_text(event: dict[str, Any]) -> str | None:
    """What the agent said, if that is what the event is."""
    if event.get("type") != "assistant/message":
        return None
    blocks = _at(event, "data", "message", "content")
    texts = (
        [_string(block, "text") for block in blocks if _at(block, "type") == "text"]
        if isinstance(blocks, list)
        else []
    )
    return "".join(texts).encode(errors="replace").decode()


def turn_ending(event: dict[str, Any]) -> str | None:
    """How a turn ended, if the event ends one: dsh's word, such as `completed`, then any error's message."""
    if event.get("type") != "turn/end":
        return None
    reason = _at(event, "data", "reason")
    return one_line(
        ": ".join(filter(None, (_string(reason, "kind"), _string(reason, "error", "message")))), 600
    )


def session_lines(
    session: str, events: Iterable[Event | None], read_blob: Callable[[str], bytes]
) -> Iterator[bytes]:
    """Those of the `session.v4.jsonl` from which dsh can resume that session: a header, then its events."""
    begun = False
    early: list[bytes] | None = None  # of a resumed session before its turn, when its VM may yet be given up
    for event in events:
        if isinstance(event, ParentAdopted) and event.history:
            begun, early = True, []
            yield from read_blob(event.history).splitlines()
        elif isinstance(event, SessionOpened) and event.session == session:
            if early:
                early.clear()
            if not begun:
                begun = True
                yield read_blob(event.header)
        elif isinstance(event, PhaseStarted) and event.phase == "agent":
            yield from early or ()
            early = None
        elif isinstance(event, SessionEvent) and event.session == session and begun:
            line = read_blob(event.blob) if event.blob else compact(event.event)
            if early is None:
                yield line
            else:
                early.append(line)
    yield from early or ()


def main_argument(arguments: str) -> str:
    values = {}
    with suppress(ValueError):
        values = parse_object(arguments.encode(errors="replace"))
    main = next((values[name] for name in _MAIN_ARGUMENTS if isinstance(values.get(name), str)), "")
    main = main.removeprefix("/workspace/")
    if isinstance(operation := values.get("operation"), str):  # of the lsp tool
        main = f"{operation} {main}"
    return one_line(main, 200)


def _at(value: object, *path: str) -> object:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _string(value: object, *path: str) -> str:
    return found if isinstance(found := _at(value, *path), str) else ""
