"""JSON from a guest, parsed within limits, and written again in one form."""

import json
import math
from typing import Any

MAX_DEPTH = 100
MAX_VALUES = 1_000_000  # parsed, a two-byte value takes about a hundred bytes

_CONTAINERS = (dict, list)
_COMPACT = json.JSONEncoder(separators=(",", ":"), check_circular=False)


def parse_object(content: bytes) -> dict[str, Any]:
    """Raises `ValueError`, with a message that quotes nothing from the content."""
    if len(content) > MAX_VALUES and sum(map(content.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise ValueError(f"it has more than {MAX_VALUES} commas and brackets")
    try:
        value = json.loads(content.decode(), parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError):
        raise ValueError("it is not valid JSON") from None
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in _CONTAINERS
        ]
        if not level:
            return value
    raise ValueError(f"it nests more than {MAX_DEPTH} deep")


def compact(value: object) -> bytes:
    """In ASCII, since JSON may hold lone surrogates, which UTF-8 cannot. Keys keep their order."""
    return _COMPACT.encode(value).encode()


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number
