"""The conversation as the gateway saw it, which holds for any agent, with the commands and visits around it.

A request repeats the whole conversation. What it adds is whatever follows the model's last message in it.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import JsonValue

from taskcell.core.errors import NotFound
from taskcell.core.events import event_of
from taskcell.core.events.agent import EscalationDecided, ToolDecided
from taskcell.core.events.approval import ApprovalAsked, ApprovalDecided
from taskcell.core.events.base import Entry
from taskcell.core.events.lifecycle import CommandFinished
from taskcell.core.events.lineage import ParentAdopted, TurnPrompted
from taskcell.core.events.model import Link, ModelFailed, ModelRefused, ModelRequested, ModelResponded, Reply
from taskcell.core.events.provider import FileWriteAsked, ProcessSpawned
from taskcell.core.events.visits import VisitEnded, VisitRefused, VisitStarted
from taskcell.core.text import one_line
from taskcell.core.units import KIB, MIB
from taskcell.proof.summary.timeline import caption
from taskcell_api.console.run.messages import is_models, parsed, sent_in, spelt_out

ReadBlob = Callable[[str], Awaitable[bytes]]

_ALWAYS = {
    kind.type
    for kind in (
        *(TurnPrompted, ParentAdopted, ModelRequested, ModelResponded, ModelFailed, ModelRefused),
        *(EscalationDecided, ApprovalAsked, ApprovalDecided, VisitRefused, ProcessSpawned, FileWriteAsked),
    )
}


@dataclass(frozen=True)
class Room:
    """For the parts of one entry."""

    parts: int
    characters: int  # of each


BRIEF = Room(32, 4 * KIB)
WHOLE = Room(1000, MIB)


@dataclass(frozen=True)
class Origin:
    """As much of an entry as a part needs to keep."""

    seq: int
    time: str
    source: str


@dataclass(frozen=True)
class Part:
    origin: Origin
    kind: Literal["prompt", "sent", "reasoning", "reply", "call", "result", "output", "note"]
    text: str = ""
    title: str = ""
    tool: str = ""
    call: str | None = None
    failed: bool = False
    cut: bool = False  # its entry has more
    result: "Part | None" = None  # of a call


def belongs(entry: Entry) -> bool:
    data = entry.data
    return (
        entry.type in _ALWAYS
        or (entry.type == ToolDecided.type and not data.get("allowed"))
        or (entry.type == CommandFinished.type and data.get("role") in ("agent", "prepare"))
        or (entry.type == VisitStarted.type and data.get("kind") != "model")
        or (entry.type == VisitEnded.type and data.get("exit_code") is not None)
    )


async def parts_of(entry: Entry, blob: ReadBlob, room: Room = BRIEF) -> list[Part]:
    origin, parts = Origin(entry.seq, entry.time, entry.source), list[Part]()
    try:
        async with aclosing(_parts(entry, origin, blob, room)) as every:  # type: ignore[type-var]
            async for part in every:
                if len(parts) == room.parts:
                    return [*parts, Part(origin, "note", title="This entry goes on.", cut=True)]
                parts.append(_within(part, room.characters))
    except (NotFound, ValueError):
        parts.append(Part(origin, "note", title="A blob of this entry is missing or damaged.", failed=True))
    return parts


def paired(parts: Iterable[Part]) -> list[Part]:
    """Each result goes under its call, if that is among them. A prompt is not shown again as it was sent."""
    shown: list[Part] = []
    waiting: dict[str | None, int] = {}
    for part in parts:
        if part.kind == "result" and (place := waiting.pop(part.call, None)) is not None:
            shown[place] = replace(shown[place], result=part)
            continue
        if part.kind == "sent" and shown and (shown[-1].kind, shown[-1].text) == ("prompt", part.text):
            continue
        if part.kind == "call":
            waiting[part.call] = len(shown)
        shown.append(part)
    return shown


async def _parts(entry: Entry, origin: Origin, blob: ReadBlob, room: Room) -> AsyncIterator[Part]:
    async def text(digest: str) -> str:
        return (await blob(digest)).decode(errors="replace")

    match event := event_of(entry):
        case TurnPrompted():
            yield Part(origin, "prompt", await text(event.prompt))
        case ModelRequested():
            for message in await _added(event, blob, room.parts):
                for sent in sent_in(message):
                    kind: Literal["sent", "result"] = "sent" if sent.call is None else "result"
                    title = one_line(sent.text)
                    yield Part(origin, kind, sent.text, title, call=sent.call, failed=sent.failed)
        case ModelResponded():
            reply = Reply.model_validate_json(await blob(event.reply), extra="ignore")
            if reply.reasoning.strip():
                yield Part(origin, "reasoning", reply.reasoning, one_line(reply.reasoning))
            if reply.text.strip():
                yield Part(origin, "reply", reply.text.strip())
            for call in reply.tool_calls:
                main, every = spelt_out(call.arguments)
                yield Part(origin, "call", every, one_line(main), one_line(call.name, 60), call.id)
        case CommandFinished(result=result):
            yield Part(origin, "output", await text(result.output), caption(entry), failed=not result.passed)
        case VisitEnded(output=str(output)):
            yield Part(origin, "output", await text(output), caption(entry), failed=bool(event.exit_code))
        case _:
            failed = isinstance(event, ModelFailed | ModelRefused | VisitRefused | ToolDecided)
            yield Part(origin, "note", title=caption(entry), failed=failed and belongs(entry))


async def _added(request: ModelRequested, blob: ReadBlob, most: int) -> list[JsonValue]:
    """One more than `most` at most, so that a cut shows."""
    messages: list[JsonValue] = []
    digest: str | None = request.conversation
    while digest is not None and len(messages) <= most:
        link = Link.model_validate_json(await blob(digest))
        if is_models(message := await asyncio.to_thread(parsed, await blob(link.message))):
            break
        messages.append(message)
        digest = link.previous
    return messages[::-1]


def _within(part: Part, most: int) -> Part:
    if (over := len(part.text) - most) <= 0:
        return part
    head, tail = part.text[: most // 2], part.text[-(most // 2) :]
    return replace(part, text=f"{head}\n[{over:,} characters left out here]\n{tail}", cut=True)
