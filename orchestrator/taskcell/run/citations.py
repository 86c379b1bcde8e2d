"""Finds the files and lines that a report links to, and checks that the commit it is about has them."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import unquote

from markdown_it import MarkdownIt

from taskcell.core.text import one_line
from taskcell.delivery.git import GitError
from taskcell.delivery.workbench import Change

FILE_LIMIT = 500

_LINES = re.compile(r"(?:#L|:)(\d{1,18})(?:[C:]\d+)?(?:-L?(\d{1,18})(?:C\d+)?)?$")
_ELSEWHERE = re.compile(r"//|[a-z][a-z0-9+.-]*://|(?:mailto|tel|data):", re.IGNORECASE)


@dataclass(frozen=True)
class Citation:
    path: str
    lines: tuple[int, ...]  # the first and last of a range; none for a whole file


class Files(Protocol):
    async def count_lines(self, path: str, change: Change | None) -> int | None:
        """Of a file in the change, or else the base: 0 for a folder, None for nothing. Raises `GitError`."""


def citations_in(report: str) -> list[Citation]:
    """Markdown links such as `[x](src/a.py#L3-L9)` or `[x](src/a.py:3)`. Links to the web are left alone."""
    found = (_citation(target) for target in _link_targets(report) if not _ELSEWHERE.match(target))
    return list(dict.fromkeys(citation for citation in found if citation))


async def bad_citations(citations: list[Citation], files: Files, change: Change | None = None) -> list[str]:
    paths = dict.fromkeys(citation.path for citation in citations)
    if len(paths) > FILE_LIMIT:
        return [f"it links to more than {FILE_LIMIT} files, too many to check"]
    lengths = {path: await _length(path, files, change) for path in paths}
    faults = []
    for citation in citations:
        length, name = lengths[citation.path], one_line(citation.path, 100)
        if length is None:
            faults.append(f"{name} does not exist")
        elif beyond := [line for line in citation.lines if not 1 <= line <= length]:
            faults.append(f"{name} has no line {beyond[0]}")
    return list(dict.fromkeys(faults))


async def _length(path: str, files: Files, change: Change | None) -> int | None:
    try:
        return None if "\0" in path or len(path) > 4096 else await files.count_lines(path, change)
    except GitError:
        return None


def _link_targets(report: str) -> Iterator[str]:
    parser = MarkdownIt()
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # it drops file: links otherwise
    for block in parser.parse(report):
        for token in block.children or ():
            if token.type in ("link_open", "image"):
                yield str(token.attrGet("href") or token.attrGet("src") or "").removeprefix("file://")


def _citation(target: str) -> Citation | None:
    lines = _LINES.search(target)
    path = unquote(re.split(r"[#?]", target[: lines.start()] if lines else target)[0])
    if not path:
        return None  # a link within the report
    path = posixpath.normpath(path.removeprefix("/workspace/").lstrip("/"))
    return Citation(path, tuple(int(line) for line in lines.groups() if line) if lines else ())
