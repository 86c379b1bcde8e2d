"""The text that a task hands to a guest's shell: commands and variables."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

_VARIABLES_SIZE = 16_384  # bytes; a command and its whole environment travel in one frame

VARIABLE_NAME = "[A-Za-z_][A-Za-z0-9_]{0,127}"


def usable(text: str) -> str:
    if "\0" in text:
        raise ValueError("it contains a NUL character; remove it")
    if not text.strip():
        raise ValueError("it is empty; give it a value or leave it out")
    return text


def _assignments(value: object) -> object:
    """Flags give a list of NAME=VALUE, and YAML reads `PORT: 80` as a number."""
    if isinstance(value, list | tuple):
        pairs = [str(item).partition("=") for item in value]
        if not all(equals for _, equals, _ in pairs):
            raise ValueError("write each as NAME=VALUE; for a secret, use the policy's `secrets`")
        return {name: text for name, _, text in pairs}
    if isinstance(value, dict):
        return {name: str(text).lower() if isinstance(text, int) else text for name, text in value.items()}
    return value


def _exportable(variables: dict[str, str]) -> dict[str, str]:
    for name, text in variables.items():
        if not re.fullmatch(VARIABLE_NAME, name):
            raise ValueError(f"{name[:40]!r} is no variable's name; use letters, digits and _")
        if "\0" in text:
            raise ValueError(f"{name} contains a NUL character; remove it")
    if len("".join((*variables, *variables.values())).encode(errors="replace")) > _VARIABLES_SIZE:
        raise ValueError("together they are over 16 KiB; keep long values in a file of the repository")
    return variables


ShellCommand = Annotated[str, Field(max_length=30_000), AfterValidator(usable)]
Variables = Annotated[
    dict[str, str], Field(max_length=128), BeforeValidator(_assignments), AfterValidator(_exportable)
]
