"""A provider's stream, put together as the one JSON reply that a client which does not stream expects.

The provider is always asked for a stream, so every call is logged, counted and replayed in one way.
"""

import json
from collections.abc import Iterator
from typing import Any

from taskcell.core.providers import Wire
from taskcell.gateway.replies import ReplyReader, part_of
from taskcell.gateway.sse import EventSplitter, ServerEvent

_PIECES = ("text", "thinking", "signature", "partial_json")


def whole_reply(wire: Wire, stream: bytes, reader: ReplyReader) -> bytes:
    """`reader` has followed this same stream."""
    events = (ServerEvent.parse(raw).data for raw in EventSplitter().feed(stream))
    return json.dumps(_message(events) if wire == "messages" else _completion(events, reader)).encode()


def _message(events: Iterator[dict[str, Any]]) -> dict[str, Any]:
    message: dict[str, Any] = {}
    blocks: list[tuple[dict[str, Any], dict[str, list[str]]]] = []
    for event in events:
        delta = part_of(event, "delta")
        match event.get("type"):
            case "message_start":
                message = part_of(event, "message")
            case "content_block_start":
                blocks.append((part_of(event, "content_block"), {}))
            case "content_block_delta" if blocks:
                for name in _PIECES:
                    if isinstance(piece := delta.get(name), str):
                        blocks[-1][1].setdefault(name, []).append(piece)
            case "message_delta":
                counts = {name: count for name, count in part_of(event, "usage").items() if count}
                message |= {**delta, "usage": part_of(message, "usage") | counts}
    return message | {"content": [_block(opening, pieces) for opening, pieces in blocks]}


def _block(opening: dict[str, Any], pieces: dict[str, list[str]]) -> dict[str, Any]:
    block = opening | {name: f"{opening.get(name) or ''}{''.join(parts)}" for name, parts in pieces.items()}
    if arguments := block.pop("partial_json", ""):
        try:
            block["input"] = json.loads(arguments)
        except (ValueError, RecursionError):  # the reply was cut at its token limit, as `stop_reason` says
            block["input"] = {}
    return block


def _completion(events: Iterator[dict[str, Any]], reader: ReplyReader) -> dict[str, Any]:
    head: dict[str, Any] = {}
    for event in events:
        head |= {name: event[name] for name in ("id", "created", "model", "usage") if event.get(name)}
    reply = reader.reply
    message: dict[str, Any] = {"role": "assistant", "content": reply.text or None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.tool_calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in reply.tool_calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": reader.stop}
    return head | {"object": "chat.completion", "choices": [choice]}
