"""Bytes of YAML or JSON to a bounded tree of text, in which every node knows its line."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml

from taskcell.core.text import one_line
from taskcell.core.units import MIB, format_size

MAX_BYTES = MIB
MAX_DEPTH = 20
MAX_NODES = 10_000

_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}"]+')
_NUMBERED_COMMENT = re.compile(r"[ \t]+(#[0-9]+)")
_PASTED = {
    r"^```": "it is a Markdown fence; remove the fences",
    r"^[ \t]*(//|/\*)": "JSON has no comments; remove it, or start it with #",
    r"(^ *-?|:)\xa0": "it has a no-break space; replace it with a plain one",
}
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


class Fault(Exception):
    def __init__(self, line: int | None, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass
class Scalar:
    line: int
    text: str
    quoted: bool


@dataclass
class Collection:
    line: int
    keyed: bool  # if so, its items are keys and values by turns
    items: list["Node"] = field(default_factory=list)


Node = Scalar | Collection


def parse(content: bytes) -> Node:
    text = decode(content)
    tree = _Tree()
    if _is_json(text):
        _read_json(text, tree)
    else:
        _read_yaml(text, tree)
    if not tree.roots:
        raise Fault(None, "it is empty; write its settings as 'key: value' lines")
    if len(tree.roots) > 1:
        raise Fault(tree.roots[1].line, "a second document starts here; a file holds only one")
    return tree.roots[0]


def decode(content: bytes) -> str:
    if len(content) > MAX_BYTES:
        raise Fault(None, f"it is larger than {format_size(MAX_BYTES)}, the limit for such a file")
    encoding = json.detect_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise Fault(line, "it is neither UTF-8 nor UTF-16 text; save the file as UTF-8") from None
    return re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))


def _is_json(text: str) -> bool:
    try:
        json.loads(text, parse_int=str)
    except RecursionError:
        raise Fault(None, _TOO_DEEP) from None
    except ValueError:
        return False
    return True


class _Tree:
    """Builds the tree and holds it to the limits. An alias counts as a copy of what it names."""

    def __init__(self) -> None:
        self._open = [Collection(1, keyed=False)]
        self._nodes = 0
        self._characters = 0

    @property
    def roots(self) -> list[Node]:
        return [node for node in self._open[0].items if not isinstance(node, Scalar) or node.text]

    def add(self, node: Node, line: int) -> None:
        for part, depth in _walk(node, len(self._open)):
            self._nodes += 1
            self._characters += len(part.text) if isinstance(part, Scalar) else 0
            if depth > MAX_DEPTH:
                raise Fault(line, _TOO_DEEP)
            if self._nodes > MAX_NODES or self._characters > MAX_BYTES:
                limit = f"{MAX_NODES} values or {format_size(MAX_BYTES)} of text"
                raise Fault(line, f"it holds more than {limit}, counting each alias as a copy")
        self._open[-1].items.append(node)

    def open(self, collection: Collection) -> None:
        self.add(collection, collection.line)
        self._open.append(collection)

    def close(self) -> None:
        self._open.pop()

    def is_open(self, node: Node) -> bool:
        return any(node is collection for collection in self._open)


def _walk(node: Node, depth: int) -> Iterator[tuple[Node, int]]:
    yield node, depth
    if isinstance(node, Collection):
        for item in node.items:
            yield from _walk(item, depth + 1)


def _read_json(text: str, tree: _Tree) -> None:
    """For text known to be JSON. YAML 1.1 would refuse its tabs and split its surrogate pairs."""
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in ("[", "{"):
            tree.open(Collection(line, keyed=token == "{"))
        elif token in ("]", "}"):
            tree.close()
        else:
            quoted = token.startswith('"')
            tree.add(Scalar(line, json.loads(token) if quoted else token, quoted), line)


def _read_yaml(text: str, tree: _Tree) -> None:
    anchors: dict[str, Node] = {}
    for event in _events(text):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.CollectionEndEvent):
            tree.close()
        elif isinstance(event, yaml.AliasEvent):
            named = anchors.get(event.anchor or "")
            if named is None or tree.is_open(named):
                raise Fault(line, f"*{event.anchor} names no earlier value; if it is text, put it in quotes")
            tree.add(named, line)
        elif isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent):
            if event.tag is not None:  # `check: ! grep x` would otherwise lose its `!`
                raise Fault(line, "YAML takes a leading '!' for a tag; put the value in quotes")
            node: Node
            if isinstance(event, yaml.ScalarEvent):
                tree.add(node := _scalar(event, line, text), line)
            else:
                tree.open(node := Collection(line, keyed=isinstance(event, yaml.MappingStartEvent)))
            if event.anchor:
                anchors[event.anchor] = node


def _scalar(event: yaml.ScalarEvent, line: int, text: str) -> Scalar:
    quoted = event.style is not None
    if not quoted and event.end_mark and (lost := _NUMBERED_COMMENT.match(text, event.end_mark.index)):
        raise Fault(line, f"YAML takes {lost[1][:20]} for the start of a comment; put the value in quotes")
    return Scalar(line, event.value, quoted)


def _events(text: str) -> Iterator[yaml.Event]:
    try:
        yield from yaml.parse(text, yaml.BaseLoader)
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Fault(line, f"it holds the control character U+{error.character:04X}; remove it") from None
    except yaml.MarkedYAMLError as error:
        raise _pasted_fault(text) or _syntax_fault(error) from None
    except (ValueError, OverflowError):  # PyYAML passes a \U escape to chr() unchecked
        raise Fault(None, "a \\U escape names no character; use single quotes to keep a backslash") from None


def _pasted_fault(text: str) -> Fault | None:
    """The likelier cause of a syntax error, which the parser tends to notice only lines later."""
    for pattern, message in _PASTED.items():
        if match := re.search(pattern, text, re.MULTILINE):
            return Fault(text.count("\n", 0, match.start()) + 1, message)
    return None


def _syntax_fault(error: yaml.MarkedYAMLError) -> Fault:
    problem = one_line(error.problem or "it cannot be read")
    mark = error.problem_mark
    if "'\\t'" in problem:
        advice = "use spaces, not tabs"
    elif "mapping values" in problem:
        advice = "check the indentation, and put quotes around a value that holds ': '"
    elif "escape" in problem:
        advice = "use single quotes to keep a backslash"
    else:
        advice = "check the quotes, brackets and indentation"
        if "end of stream" in problem or "could not find" in problem:
            mark = error.context_mark or mark  # where the unfinished thing began
    return Fault(mark.line + 1 if mark else None, f"it is not valid YAML or JSON ({problem}); {advice}")
