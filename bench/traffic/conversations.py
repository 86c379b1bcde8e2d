"""Requests with the shape and size of dsh's: about 22 KB at first, and a tool call and its result a turn."""

import json
import random
from collections.abc import Iterator
from keyword import kwlist
from typing import Any

MODEL = "deepseek-v4-flash"


def session(seed: int, turns: int) -> Iterator[bytes]:
    """The body of each call. Sessions share their system prompt and tools, and no message."""
    shared, own = random.Random("shared"), random.Random(seed)
    messages = [_message("user", {"type": "text", "text": _text(own, 600)})]
    body = {
        "model": MODEL,
        "stream": True,
        "system": _text(shared, 6000),
        "messages": messages,
        "tools": [_tool(shared, number) for number in range(18)],
        "max_tokens": 256_000,
        "thinking": {"type": "enabled"},
    }
    for turn in range(turns):
        yield json.dumps(body, separators=(",", ":")).encode()
        call = f"call_{seed}_{turn}"
        arguments = {"command": _text(own, 80), "description": _text(own, 40)}
        messages += [
            _message(
                "assistant",
                {"type": "thinking", "thinking": _text(own, 400), "signature": ""},
                {"type": "tool_use", "id": call, "name": "tool_0", "input": arguments},
            ),
            _message("user", {"type": "tool_result", "tool_use_id": call, "content": _text(own, 2000)}),
        ]


def _message(role: str, *blocks: object) -> dict[str, Any]:
    return {"role": role, "content": blocks}


def _tool(chance: random.Random, number: int) -> dict[str, Any]:
    fields = {f"field_{n}": {"type": "string", "description": _text(chance, 70)} for n in range(4)}
    schema = {"type": "object", "properties": fields, "required": ["field_0"]}
    return {"name": f"tool_{number}", "description": _text(chance, 300), "input_schema": schema}


def _text(chance: random.Random, size: int) -> str:
    """With the line breaks and quotes that code has, which JSON must escape."""
    return " ".join(chance.choices([*kwlist, '"name",', "(x):\n   ", "[0]\n", "{}\n"], k=size // 3))[:size]
