"""The one reader of task, policy, project and recipe files.

YAML guesses a value's type from its spelling, so `1.10` becomes 1.1 and `no` becomes false. Here
nothing is guessed: `syntax` turns YAML or JSON into a tree whose leaves are all text, `shape` gives
each leaf the type that its field asks for, and `wording` turns what pydantic still refuses into
short sentences. Every refusal is a `BadInput` that names the file and the line, or the flag.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from taskcell.core.documents.shape import Schema, Shaper
from taskcell.core.documents.syntax import MAX_BYTES, Fault, Node, parse
from taskcell.core.documents.wording import explain
from taskcell.core.errors import BadInput
from taskcell.core.value import Value

__all__ = ["from_flags", "from_tree", "parse_document", "read_bounded", "read_document", "within"]

V = TypeVar("V", bound=Value)


def read_document(kind: type[V], path: Path, flags: Mapping[str, object] | None = None) -> V:
    """Read a YAML or JSON file. Each of `flags` replaces the file's key of that name."""
    return parse_document(kind, read_bounded(path), path, flags)


def read_bounded(path: Path) -> bytes:
    """One byte past the limit, so that `parse` refuses a larger file."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None


def parse_document(kind: type[V], content: bytes, path: Path, flags: Mapping[str, object] | None = None) -> V:
    """For content that is at hand already. `path` only names it."""
    with within(path):
        return from_tree(kind, parse(content), path, flags)


def from_tree(kind: type[V], root: Node, path: Path, flags: Mapping[str, object] | None = None) -> V:
    flags = flags or {}
    shaper = Shaper(_schema_of(kind))
    with within(path):
        fields = shaper.fields(root)
    try:
        return kind.model_validate({**fields, **flags})
    except ValidationError as error:
        lines = {place: line for place, line in shaper.lines.items() if place[0] not in flags}
        raise BadInput(explain(error, path, lines, flags)) from None


@contextmanager
def within(path: Path) -> Iterator[None]:
    """Turns a `Fault` into the refusal that names its file."""
    try:
        yield
    except Fault as fault:
        raise BadInput(f"{path}, line {fault.line}: {fault}" if fault.line else f"{path}: {fault}") from None


def from_flags(kind: type[V], flags: Mapping[str, object]) -> V:
    """The same value with no file, and the same sentences when it is wrong."""
    try:
        return kind.model_validate(flags)
    except ValidationError as error:
        raise BadInput(explain(error, None, {}, flags)) from None


@cache
def _schema_of(kind: type[Value]) -> Schema:
    return kind.model_json_schema()
