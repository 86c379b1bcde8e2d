"""Pydantic's errors as short sentences, each with the line or the flag that caused it."""

from collections.abc import Collection, Mapping
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from taskcell.core.documents.shape import Place, name_of
from taskcell.core.units import MIB, format_size

_MAX_SENTENCES = 5
_SENTENCES = {
    "missing": "it is required",
    "value_error": "{error}",
    "literal_error": "it must be {expected}",
    "enum": "it must be {expected}",
    "string_type": "it must be one piece of text; put quotes around it if it holds ': ' or brackets",
    "string_unicode": "it is not valid UTF-8 text",
    "string_too_long": "it is longer than {max_length} characters",
    "too_long": "it has more than {max_length} items",
    "tuple_type": "it must be a list",
    "model_type": "it must hold 'key: value' lines",
    "bool_type": "it must be true or false",
    "bool_parsing": "it must be true or false",
    "int_type": "it must be a whole number",
    "float_type": "it must be a number",
    "greater_than": "it must be more than {gt}",
    "greater_than_equal": "it must be at least {ge}",
    "less_than_equal": "it must be at most {le}",
}


def explain(
    error: ValidationError, path: Path | None, lines: Mapping[Place, int], flags: Collection[str]
) -> str:
    sentences = [
        _where(details, path, lines, flags) + _what(details) for details in error.errors()[:_MAX_SENTENCES]
    ]
    return "\n".join(dict.fromkeys(sentences))


def _where(
    details: ErrorDetails, path: Path | None, lines: Mapping[Place, int], flags: Collection[str]
) -> str:
    location = details["loc"]
    if not location:
        return ""
    if path is None or location[0] in flags:
        name = str(location[0]).replace("_", "-")
        return "the prompt: " if name == "prompt" else f"--{name}: "
    place: Place = ()
    for step in location:
        if (*place, step) in lines:  # other steps name a union's branch, or a list that was one value
            place = (*place, step)
    source = f"{path}, line {lines[place]}" if place else str(path)
    if details["type"] == "missing":
        place = (*place, location[-1])
    return f"{source}: {name_of(place or location[:1])}: "


def _what(details: ErrorDetails) -> str:
    context = {name: _bound(value) for name, value in details.get("ctx", {}).items()}
    if sentence := _SENTENCES.get(details["type"]):
        return sentence.format_map(context)
    return details["msg"].replace("Input should", "it must", 1)


def _bound(value: object) -> object:
    """Only sizes have bounds that are whole mebibytes."""
    return format_size(value) if isinstance(value, int) and value and value % MIB == 0 else value
