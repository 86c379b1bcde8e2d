"""The text in a model request's messages, on either wire. A guest wrote them, so they may have any shape."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import JsonValue


class Sent(NamedTuple):
    text: str
    call: str | None = None  # the tool call that it answers
    failed: bool = False


def parsed(content: bytes | str) -> JsonValue:
    try:
        value: JsonValue = json.loads(content)
    except (ValueError, RecursionError):
        return content if isinstance(content, str) else content.decode(errors="replace")
    return value


def is_models(message: JsonValue) -> bool:
    return isinstance(message, dict) and message.get("role") == "assistant"


def sent_in(message: JsonValue) -> Iterator[Sent]:
    if not isinstance(message, dict):
        yield Sent(_text(message))
    elif message.get("role") == "tool":
        yield Sent(_text(message.get("content")), str(message.get("tool_call_id")))
    else:
        for block in _blocks(message.get("content")):
            if isinstance(block, dict) and block.get("type") == "tool_result":
                call, failed = str(block.get("tool_use_id")), block.get("is_error") is True
                yield Sent(_text(block.get("content")), call, failed)
            else:
                yield Sent(_text(block))


def spelt_out(arguments: str) -> tuple[str, str]:
    """A tool call's main argument, and all of them with their line breaks as line breaks."""
    fields = parsed(arguments)
    if not isinstance(fields, dict):
        return arguments, arguments
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()}
    main = next((texts[name] for name in ("command", "file_path", "path", "pattern") if name in texts), None)
    lines = (f"{name}:\n{text}" if "\n" in text else f"{name}: {text}" for name, text in texts.items())
    return main or next(iter(texts.values()), ""), "\n".join(lines)


def _blocks(content: JsonValue) -> list[JsonValue]:
    return content if isinstance(content, list) else [] if content is None else [content]


def _text(content: JsonValue) -> str:
    def text_of(block: JsonValue) -> str:
        if isinstance(block, dict):
            return text if isinstance(text := block.get("text"), str) else f"[{block.get('type', 'unknown')}]"
        return block if isinstance(block, str) else "[unknown]"

    return "\n".join(map(text_of, _blocks(content)))
