"""`change.patch`, file by file."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from taskcell.core.units import KIB, MIB

_READ_BYTES = 32 * MIB
_FILES = 200
_LINES = 3000  # in all
_LINE_BYTES = 400
# For a file that is shown alone.
_PAGE_BYTES = 64 * KIB
_PAGE_LINE_BYTES = MIB

_FILE = b"\ndiff --git "
# The commit message may imitate a diff. No real diff can hold this, the end of the diffstat that follows it.
_PREAMBLE = re.compile(rb"\n [^\n]*\n(?=\ndiff --git )")
_HUNK = re.compile(r"@@ -([0-9]{1,12})[0-9,]* \+([0-9]{1,12})")
_MARKS = (b"+", b"-", b"\\", b"")
_MODES = {b"100755": "executable", b"120000": "symbolic link", b"160000": "submodule"}


class Line(NamedTuple):
    kind: Literal["hunk", "added", "removed", "context", "remark"]
    number: int | None  # in the old file if it was removed, or else in the new one
    text: str
    cut: int  # bytes


@dataclass(frozen=True)
class FileDiff:
    path: str
    notes: list[str]  # such as `new` or `binary`
    added: int
    removed: int
    lines: list[Line]
    left_out: int  # lines


@dataclass(frozen=True)
class Diff:
    files: list[FileDiff]
    whole: bool  # whether every later file is listed, and counted to its end
    skipped: int = 0  # files
    pages: int = 1  # of files


def read_diff(path: Path, page: int = 1) -> Diff:
    """The start of each file. Past the last page, it gives the last."""
    patch, unread = _read(path)
    total = patch.count(_FILE)
    pages = max(-(-total // _FILES), 1)
    skipped = (min(page, pages) - 1) * _FILES
    listed = [_split(section) for section in _sections(patch, skipped, _FILES)]
    share = _fair_share([body.count(b"\n") for _, body in listed])
    files = [_file(header, body, share) for header, body in listed]
    return Diff(files, not unread and total <= skipped + _FILES, skipped, pages)


def read_file(path: Path, number: int, page: int) -> tuple[FileDiff, int] | None:
    """A page of the file with that number, counted from 1, and how many pages it has."""
    if not (sections := _sections(_read(path)[0], number - 1, 1)):
        return None
    header, body = _split(sections[0])
    starts = [0]
    while (found := body.find(b"\n", starts[-1] + _PAGE_BYTES)) >= 0:
        starts.append(found)
    page = min(page, len(starts))
    start, end = [*starts, len(body)][page - 1 : page + 1]
    lines = _lines(body[start:end], _PAGE_BYTES, _PAGE_LINE_BYTES, *_numbers_at(body, start))
    return replace(_file(header, body, 0), lines=list(lines), left_out=0), len(starts)


def _read(path: Path) -> tuple[bytes, bool]:
    """The files' sections, and whether there is more than was read."""
    with path.open("rb") as file:
        patch = b"\n" + file.read(_READ_BYTES)
        unread = bool(file.read(1))
    start = max((found.end() for found in _PREAMBLE.finditer(patch)), default=0)
    return patch[start:].removesuffix(b"\n"), unread


def _sections(patch: bytes, skipped: int, most: int) -> list[bytes]:
    return patch.split(_FILE, skipped + most + 1)[skipped + 1 : skipped + most + 1]


def _numbers_at(body: bytes, offset: int) -> tuple[int, int]:
    """Those of the old file's and the new file's next lines."""
    start = body.rfind(b"\n@@ ", 0, offset)
    if start < 0 or not (hunk := _HUNK.match(body[start + 1 : start + 80].decode(errors="replace"))):
        return 0, 0
    added, removed, remarks, every = (body.count(b"\n" + mark, start + 1, offset) for mark in _MARKS)
    return int(hunk[1]) + every - remarks - added, int(hunk[2]) + every - remarks - removed


def _split(section: bytes) -> tuple[list[bytes], bytes]:
    """The header's lines, and the hunks with a newline before each of their lines."""
    header, mark, body = section.partition(b"\n@@ ")
    return header.split(b"\n", 10)[:10], mark + body


def _fair_share(lengths: Sequence[int]) -> int:
    """The most lines of any one file, so that a huge file cannot crowd out a small one."""
    return bisect_right(range(_LINES + 1), _LINES, key=lambda most: sum(min(n, most) for n in lengths)) - 1


def _file(header: list[bytes], body: bytes, share: int) -> FileDiff:
    # Unless the file moved, the first line has the same path twice.
    path = _path(header[0][len(header[0]) // 2 + 1 :]).removeprefix("b/")
    notes = []
    for line in header[1:]:
        match line.split(b" ", 2):
            case [b"rename" | b"copy", b"to", name]:
                path = _path(name)
            case [b"rename" | b"copy" as how, b"from", name]:
                notes.append(f"{'renamed' if how == b'rename' else 'copied'} from {_path(name)}")
            case [b"new" | b"deleted" as how, b"file", mode]:
                notes += [how.decode(), *_kind(mode)]
            case [b"new", b"mode", mode]:
                notes.append(f"now {_MODES.get(mode, 'not executable')}")
            case [b"index", _, mode]:
                notes += _kind(mode)
            case [b"GIT", b"binary", _]:
                notes.append("binary")
    lines = list(_lines(body, share))
    return FileDiff(
        path, notes, body.count(b"\n+"), body.count(b"\n-"), lines, body.count(b"\n") - len(lines)
    )


def _kind(mode: bytes) -> list[str]:
    return [_MODES[mode[-6:]]] if mode[-6:] in _MODES else []


def _path(spelt: bytes) -> str:
    """Undoes git's quoting, but for what would break the line."""
    if spelt.startswith(b'"'):
        spelt = spelt[1:-1].decode("unicode_escape", errors="replace").encode("latin-1", errors="replace")
    return spelt.decode(errors="replace").replace("\n", "\\n").replace("\t", "\\t")


def _lines(body: bytes, most: int, width: int = _LINE_BYTES, old: int = 0, new: int = 0) -> Iterator[Line]:
    for raw in islice(body.split(b"\n", most + 1), 1, most + 1):
        text, cut = raw[:width].decode(errors="replace"), max(len(raw) - width, 0)
        if hunk := _HUNK.match(text):
            old, new = int(hunk[1]), int(hunk[2])
            yield Line("hunk", None, text, cut)
        elif text.startswith("\\"):
            yield Line("remark", None, text, cut)
        else:
            added, removed = text.startswith("+"), text.startswith("-")
            yield Line(
                "added" if added else "removed" if removed else "context", old if removed else new, text, cut
            )
            old += not added
            new += not removed
