"""What a model's stream says, on either wire. Servers vary, so a field of the wrong type reads as absent."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from taskcell.core.events.model import Reply, ToolRequest
from taskcell.core.providers import Wire
from taskcell.core.result import TokenUse
from taskcell.gateway.sse import ServerEvent

Lane = tuple[str, int]  # text, reasoning or arguments, and the index of its block or tool call

_MESSAGES_DELTAS = {"text": "text", "thinking": "reasoning", "partial_json": "arguments"}
_CHAT_DELTAS = {
    "content": "text",
    "refusal": "text",
    "reasoning_content": "reasoning",
    "reasoning": "reasoning",
}


@dataclass(frozen=True)
class Delta:
    """A piece of streamed text, in its place inside an event's data."""

    lane: Lane
    holder: dict[str, Any]
    key: str

    @property
    def text(self) -> str:
        return _text(self.holder, self.key)


def deltas(wire: Wire, event: ServerEvent) -> list[Delta]:
    data = event.data
    if wire == "messages":
        holder, index = part_of(data, "delta") or part_of(data, "content_block"), _count(data, "index")
        found = [Delta((kind, index), holder, key) for key, kind in _MESSAGES_DELTAS.items()]
    else:
        holder = part_of(_choice(data), "delta")
        found = [Delta((kind, 0), holder, key) for key, kind in _CHAT_DELTAS.items()]
        found += [
            Delta(("arguments", _count(call, "index")), part_of(call, "function"), "arguments")
            for call in _parts(holder, "tool_calls")
        ]
    return [delta for delta in found if delta.text]


@dataclass
class _OpenCall:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    opening: str = "{}"  # some servers put the arguments in the block's start, and stream none


class ReplyReader:
    """Follows one stream. What it has counted stands even if the stream then breaks."""

    def __init__(self, wire: Wire) -> None:
        self.stop: str | None = None
        self.ended = False  # the wire's last event has come
        self._wire = wire
        self._prose: dict[str, list[str]] = {"text": [], "reasoning": []}
        self._calls: list[_OpenCall] = []
        self._at_index: dict[int, _OpenCall] = {}
        self._usage: dict[str, Any] = {}

    def add(self, event: ServerEvent) -> None:
        for delta in deltas(self._wire, event):
            if (kind := delta.lane[0]) in self._prose:
                self._prose[kind].append(delta.text)
        data = event.data
        # Counts are running totals, so a later one replaces an earlier one.
        usage = part_of(data, "usage") or part_of(part_of(data, "message"), "usage")
        self._usage |= {name: value for name, value in usage.items() if value}
        if self._wire == "messages":
            block, change = part_of(data, "content_block"), part_of(data, "delta")
            if block.get("type") == "tool_use" or "partial_json" in change:
                self._add_call(
                    _count(data, "index"),
                    _text(block, "id"),
                    _text(block, "name"),
                    _text(change, "partial_json"),
                )
                if given := part_of(block, "input"):
                    self._at_index[_count(data, "index")].opening = json.dumps(given)
            self.stop = _text(change, "stop_reason") or self.stop
            self.ended |= data.get("type") == "message_stop"
        else:
            for call in _parts(part_of(_choice(data), "delta"), "tool_calls"):
                function = part_of(call, "function")
                self._add_call(
                    _count(call, "index"),
                    _text(call, "id"),
                    _text(function, "name"),
                    _text(function, "arguments"),
                )
            self.stop = _text(_choice(data), "finish_reason") or self.stop
            self.ended |= event.text.strip() == b"[DONE]"

    def _add_call(self, index: int, call_id: str, name: str, arguments: str) -> None:
        call = self._at_index.get(index)
        # Some servers give every call the index 0, and others give every piece of one call a new id.
        if call is None or (name and call_id not in ("", call.id)):
            call = self._at_index[index] = _OpenCall(call_id)
            self._calls.append(call)
        call.name = call.name or name
        call.arguments.append(arguments)

    @property
    def tokens(self) -> TokenUse:
        usage = self._usage
        if self._wire == "messages":
            return TokenUse(
                input=_count(usage, "input_tokens") + _count(usage, "cache_creation_input_tokens"),
                cached_input=_count(usage, "cache_read_input_tokens"),
                output=_count(usage, "output_tokens"),
            )
        prompt = _count(usage, "prompt_tokens")
        cached = min(prompt, _count(part_of(usage, "prompt_tokens_details"), "cached_tokens"))
        return TokenUse(input=prompt - cached, cached_input=cached, output=_count(usage, "completion_tokens"))

    @property
    def reply(self) -> Reply:
        calls = (
            ToolRequest(id=c.id, name=c.name, arguments="".join(c.arguments) or c.opening)
            for c in self._calls
        )
        text, reasoning = map("".join, self._prose.values())
        return Reply(text=text, reasoning=reasoning, tool_calls=tuple(calls))


def part_of(data: dict[str, Any], name: str) -> dict[str, Any]:
    return value if isinstance(value := data.get(name), dict) else {}


def _parts(data: dict[str, Any], name: str) -> Iterator[dict[str, Any]]:
    if isinstance(values := data.get(name), list):
        yield from (value for value in values if isinstance(value, dict))


def _choice(data: dict[str, Any]) -> dict[str, Any]:
    return next(_parts(data, "choices"), {})


def _text(data: dict[str, Any], name: str) -> str:
    return value if isinstance(value := data.get(name), str) else ""


def _count(data: dict[str, Any], name: str) -> int:
    return value if type(value := data.get(name)) is int and 0 <= value < 2**40 else 0
