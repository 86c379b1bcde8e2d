"""Whose credential made a request."""

import re
from typing import Literal

from taskcell.core.value import Value

MAX_NAME = 64


class Principal(Value):
    name: str
    kind: Literal["person", "machine"]


def plain_name(name: str) -> str:
    """A name that a token may give its principal. Raises `ValueError`."""
    if len(name) > MAX_NAME or not re.fullmatch(r"\w[\w.@+-]*", name):
        raise ValueError(f"write it with letters, digits and . @ + - only, up to {MAX_NAME}, such as ci-bot")
    return name
