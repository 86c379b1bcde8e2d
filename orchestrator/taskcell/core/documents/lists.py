"""A file that holds one value, or else shared keys and a list of many."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from taskcell.core.documents import from_tree, read_bounded, within
from taskcell.core.documents.shape import Place, Shaper
from taskcell.core.documents.syntax import Fault, parse
from taskcell.core.documents.wording import explain
from taskcell.core.errors import BadInput
from taskcell.core.value import Value

V = TypeVar("V", bound=Value)

_MAX_SENTENCES = 10


@dataclass(frozen=True)
class ListForm:
    key: str
    most: int
    short: str  # the key that an item sets if it is only text
    shared_only: Collection[str] = ()


@dataclass(frozen=True)
class Listed(Generic[V]):
    value: V
    line: int
    own: Collection[str]  # the keys that it set itself


def read_one_or_many(
    kind: type[V], path: Path, flags: Mapping[str, object], form: ListForm
) -> V | list[Listed[V]]:
    """An item's key replaces the shared one, and each of `flags` replaces both. Reads the file once."""
    schema = kind.model_json_schema()
    item = {"anyOf": [{"properties": schema["properties"]}, {"type": "string"}]}
    shaper = Shaper(schema | {"properties": schema["properties"] | {form.key: {"items": item}}})
    with within(path):
        shared = shaper.fields(root := parse(read_bounded(path)))
        if (form.key,) not in shaper.lines:
            return from_tree(kind, root, path, flags)
        items = list(_items(shared.pop(form.key, None), shaper.lines, form))
    listed, sentences = [], []
    for index, own in enumerate(items):
        line = shaper.lines[form.key, index]
        try:
            listed.append(Listed(kind.model_validate({**shared, **own, **flags}), line, own.keys()))
        except ValidationError as error:
            lines = _lines_of(shaper.lines, (form.key, index), own, flags)
            for sentence in explain(error, path, lines, flags).splitlines():
                placed = sentence.startswith((f"{path}, line ", "--"))
                whole = f"{path}, line {line}: {sentence.removeprefix(f'{path}: ')}"
                sentences.append(sentence if placed else whole)
    if distinct := list(dict.fromkeys(sentences)):
        more = [f"and {len(distinct) - _MAX_SENTENCES} more"] * (len(distinct) > _MAX_SENTENCES)
        raise BadInput("\n".join([*distinct[:_MAX_SENTENCES], *more]))
    return listed


def _items(items: object, lines: Mapping[Place, int], form: ListForm) -> Iterator[dict[str, object]]:
    name, line = form.key, lines[form.key,]
    if not isinstance(items, list) or not items:
        raise Fault(line, f"{name} must be a list of at least one; start each item with '- '")
    if len(items) > form.most:
        raise Fault(line, f"{name} has {len(items)} items, and the limit is {form.most}; split the file")
    for index, item in enumerate(items):
        fields = {form.short: item} if isinstance(item, str) else item
        if not isinstance(fields, dict) or not fields:
            raise Fault(lines[name, index], f"write this item as 'key: value' lines, or as its {form.short}")
        for key in fields.keys() & form.shared_only:
            raise Fault(lines[name, index, key], f"{key} holds for the whole list; move it above {name}")
        yield fields


def _lines_of(
    lines: Mapping[Place, int], item: Place, own: Collection[str], flags: Collection[str]
) -> dict[Place, int]:
    """As if the item were a file of its own."""
    shared = {place: line for place, line in lines.items() if place[0] not in (*own, item[0])}
    its = {place[2:]: line for place, line in lines.items() if place[:2] == item and place[2:]}
    return {place: line for place, line in (shared | its).items() if place[0] not in flags}
