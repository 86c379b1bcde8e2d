"""JSON with comments and trailing commas, as editors write their settings."""

import json
import re

from taskcell.core.documents.syntax import MAX_DEPTH, Fault, Node, decode, parse

# An unfinished string or comment matches too, so that no place is scanned twice.
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z))")
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])")


def parse_jsonc(content: bytes) -> Node:
    text = _TRAILING_COMMA.sub(_blanked, _COMMENT.sub(_blanked, decode(content)))
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").lower()
        raise Fault(error.lineno, f"it is not valid JSON ({problem}); check its commas and quotes") from None
    except RecursionError:
        raise Fault(None, f"it is nested more than {MAX_DEPTH} levels deep") from None
    return parse(text.encode(errors="surrogatepass"))


def _blanked(match: re.Match[str]) -> str:
    """Every line keeps its number."""
    return " " + "\n" * match[1].count("\n") if match[1] else match[0]
