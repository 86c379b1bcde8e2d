"""Gives a tree of text the types that a value's JSON Schema asks for."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from taskcell.core.documents.syntax import Collection, Fault, Node, Scalar

Place = tuple[str | int, ...]  # the keys and indexes that lead to a value
Schema = dict[str, Any]

_NULLS = ("", "~", "null", "Null", "NULL")
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_CURLY_QUOTES = ("\u201c", "\u2018")


def name_of(place: Place) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")


class Shaper:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.lines: dict[Place, int] = {}

    def fields(self, root: Node) -> dict[str, object]:
        if not (isinstance(root, Collection) and root.keyed):
            raise Fault(root.line, "write the settings as 'key: value' lines, with a space after the colon")
        return self._mapping(root, list(self._forms(self._schema)), ())

    def _forms(self, schema: Schema) -> Iterator[Schema]:
        """Each form that a value may take, with references followed and unions opened."""
        if "$ref" in schema:
            yield from self._forms(self._schema["$defs"][schema["$ref"].rpartition("/")[2]])
        elif choices := schema.get("anyOf") or schema.get("oneOf"):
            for choice in choices:
                yield from self._forms(choice)
        else:
            yield schema

    def _within(self, forms: list[Schema], keyword: str) -> list[Schema]:
        inner = (form.get(keyword) for form in forms)
        return [form for schema in inner if isinstance(schema, dict) for form in self._forms(schema)]

    def _value(self, node: Node, forms: list[Schema], place: Place) -> object:
        if isinstance(node, Scalar):
            # A list of one may be written without its brackets.
            return _scalar(node, forms + self._within(forms, "items"), place)
        if node.keyed and self._is_list_of_named(forms):
            node = _by_name(node)
        if node.keyed:
            return self._mapping(node, forms, place)
        self.lines |= {(*place, index): item.line for index, item in enumerate(node.items)}
        item_forms = self._within(forms, "items")
        return [self._value(item, item_forms, (*place, index)) for index, item in enumerate(node.items)]

    def _is_list_of_named(self, forms: list[Schema]) -> bool:
        is_list = all(form.get("type") == "array" for form in forms)
        return is_list and any("name" in item.get("required", ()) for item in self._within(forms, "items"))

    def _mapping(self, node: Collection, forms: list[Schema], place: Place) -> dict[str, object]:
        known: dict[str, list[Schema]] = {}
        for form in forms:
            for name, schema in form.get("properties", {}).items():
                known.setdefault(name, []).extend(self._forms(schema))
        others = self._within(forms, "additionalProperties")

        fields = {}
        for key, item in zip(node.items[::2], node.items[1::2], strict=True):
            if not isinstance(key, Scalar):
                raise Fault(key.line, "a key must be a name; put quotes around a value that starts with '{'")
            name = key.text.replace("-", "_") if known else key.text
            if known and name not in known:
                raise Fault(key.line, self._unknown(key.text, list(known), place))
            if first := self.lines.get((*place, name)):
                raise Fault(key.line, f"{key.text[:60]!r} is already set on line {first}; set it once")
            self.lines[(*place, name)] = key.line
            if not known and isinstance(item, Scalar) and item.text.lower() in _SWITCHES:
                item = replace(item, quoted=item.quoted or _is_text(others))  # as in `env: {CI: true}`
            # A key with no value keeps its default.
            if (value := self._value(item, known.get(name, others), (*place, name))) is not None:
                fields[name] = value
        return fields

    @staticmethod
    def _unknown(key: str, known: list[str], place: Place) -> str:
        names = [name.replace("_", "-") for name in known]
        problem = f"{key[:60]!r} is not a key" + (f" of {name_of(place)}" if place else "")
        if key != key.strip():
            return f"{problem}; it has an unusual space in or before it, so indent with plain spaces"
        if nearest := difflib.get_close_matches(key[:60].lower(), names, n=1):
            return f"{problem}; did you mean {nearest[0]!r}?"
        return f"{problem}; the keys are {', '.join(names)}"


def _by_name(node: Collection) -> Collection:
    """A list of named things may be written as a mapping from each name, as Compose files write services."""
    listed, seen = Collection(node.line, keyed=False), dict[str, int]()
    for key, item in zip(node.items[::2], node.items[1::2], strict=True):
        is_bare = isinstance(item, Scalar) and item.text in _NULLS
        if not isinstance(key, Scalar) or not (is_bare or (isinstance(item, Collection) and item.keyed)):
            raise Fault(key.line, "write a list, with '- ' before each item, or put settings under each name")
        if key.text in seen:
            raise Fault(key.line, f"{key.text[:60]!r} is already set on line {seen[key.text]}; set it once")
        seen[key.text] = key.line
        settings = item.items if isinstance(item, Collection) else []
        listed.items.append(Collection(key.line, True, [Scalar(key.line, "name", False), key, *settings]))
    return listed


def _is_text(forms: list[Schema]) -> bool:
    return {form.get("type") for form in forms} == {"string"}


def _scalar(node: Scalar, forms: list[Schema], place: Place) -> object:
    text, types = node.text, {form.get("type") for form in forms}
    if text in _NULLS and not node.quoted:
        return None
    if any(text in form.get("enum", ()) for form in forms):
        return text
    switch = _SWITCHES.get(text.lower())
    if switch is not None and "boolean" in types:
        return switch
    if "string" not in types:
        return _number(node, place) if types & {"integer", "number"} else text
    if not node.quoted and switch is not None:  # `check: true` would be a check that cannot fail
        advice = f'if you mean that very word, write "{text}"'
        raise Fault(node.line, f"{name_of(place)} takes text, but {text} reads as a switch; {advice}")
    if not node.quoted and text.startswith(_CURLY_QUOTES):
        raise Fault(node.line, f"{name_of(place)} starts with a curly quote; use straight quotes")
    return text


def _number(node: Scalar, place: Place) -> object:
    """Plain decimals only. Anything else stays text, for the field to read (`2GiB`) or refuse (`1:30`)."""
    if re.fullmatch(r"[-+]?0[0-9]+", node.text):
        raise Fault(node.line, f"{name_of(place)} could be octal or decimal; drop its leading zero")
    if re.fullmatch(r"[-+]?[0-9]{1,18}(\.0+)?", node.text):
        return int(node.text.partition(".")[0])
    if re.fullmatch(r"[-+]?[0-9]{1,18}\.[0-9]{1,18}", node.text):
        return float(node.text)
    return node.text
