"""Patterns: for the rules' texts and paths, where the only wildcard is a star, and for repository paths.

Between two stars, the leftmost place that fits is always as good as any later one, so matching
never backtracks and no input can make it slow.
"""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

_TOKEN = re.compile(r"\\.|\[[!^]?+.[^\]]{0,200}+\]|.", re.DOTALL)
_MEMBER = re.compile(r"(.)(?:-(.))?", re.DOTALL)
_IGNORED_BY_HFS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


@dataclass(frozen=True)
class Glob:
    pieces: tuple[str, ...]  # the literal text before, between and after the stars

    @classmethod
    def parse(cls, pattern: str) -> "Glob":
        return cls(tuple(pattern.split("*")))

    def matches(self, text: str) -> bool:
        if len(self.pieces) == 1:
            return text == self.pieces[0]
        first, *middle, last = self.pieces
        start, end = len(first), len(text) - len(last)
        if start > end or not (text.startswith(first) and text.endswith(last)):
            return False
        for piece in middle:
            if (found := text.find(piece, start, end)) < 0:
                return False
            start = found + len(piece)
        return True


@dataclass(frozen=True)
class SegmentGlob:
    """The same one level up: a `Glob` for each segment, and `**` for any number of segments."""

    runs: tuple[tuple[Glob, ...], ...]  # before, between and after the double stars

    def matches(self, segments: Sequence[str]) -> bool:
        if len(self.runs) == 1:
            return len(segments) == len(self.runs[0]) and _fits(self.runs[0], segments, 0)
        first, *middle, last = self.runs
        start, end = len(first), len(segments) - len(last)
        if start > end or not (_fits(first, segments, 0) and _fits(last, segments, end)):
            return False
        for run in middle:
            places = (at for at in range(start, end - len(run) + 1) if _fits(run, segments, at))
            if (found := next(places, None)) is None:
                return False
            start = found + len(run)
        return True


def _fits(run: Sequence[Glob], segments: Sequence[str], at: int) -> bool:
    return all(glob.matches(segments[at + offset]) for offset, glob in enumerate(run))


class PathPatterns:
    """Repository paths, written as in .gitignore.

    The last pattern that fits a path or a folder above it decides, so unlike git's, a `!` pattern can take
    one file out of a folder. Other spellings of a name count only in the direction that is safe.
    """

    def __init__(self, patterns: Iterable[str], *, guarding: bool) -> None:
        self._groups = [
            _Group.of(tuple(pattern.removeprefix("!") for pattern in group), taken, loose=taken == guarding)
            for taken, group in itertools.groupby(patterns, lambda pattern: not pattern.startswith("!"))
        ]

    @classmethod
    def guarding(cls, patterns: Iterable[str]) -> Self:
        """For paths that need care: every spelling that some file system takes for the same name fits."""
        return cls(patterns, guarding=True)

    @classmethod
    def allowing(cls, patterns: Iterable[str]) -> Self:
        """For permissions: only the very spelling fits."""
        return cls(patterns, guarding=False)

    def matches(self, path: str, *, link: bool = False) -> bool:
        """A `link` (a symlink or a submodule) may stand for a folder, so `a/b/c` fits the link `a` too."""
        exact, loose = f"{path}/", f"{_plain(path)}/"
        for group in reversed(self._groups):
            if (group.links if link else group.files).match(loose if group.loose else exact):
                return group.taken
        return False


@dataclass(frozen=True)
class _Group:
    taken: bool
    loose: bool
    files: re.Pattern[str]
    links: re.Pattern[str]

    @staticmethod
    @lru_cache(maxsize=32)  # every task asks for the default patterns, several times
    def of(patterns: tuple[str, ...], taken: bool, *, loose: bool) -> "_Group":
        files, links = [], []
        for pattern in patterns:
            if segments := _segments(_fold(pattern) if loose else pattern):
                files.append(_expression(segments) + "(?=.)" * pattern.endswith("/"))
                links.append(_expression(segments))
                if taken and loose:
                    links += _folders_on_the_way(segments)
        return _Group(
            taken, loose, *(re.compile("|".join(each) or "(?!)", re.DOTALL) for each in (files, links))
        )


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", _IGNORED_BY_HFS.sub("", text)).casefold()


def _plain(path: str) -> str:
    """Windows also splits at a backslash, and drops a name's stream and its last dots and spaces."""
    names = _fold(path).replace("\\", "/").split("/")
    return "/".join(name.partition("::$")[0].rstrip(". ") or name for name in names)


def _segments(pattern: str) -> list[str]:
    segments = [segment for segment in pattern.split("/") if segment not in ("", ".")]
    if segments[-1:] == ["**"]:
        segments[-1] = "*"  # whatever lies below a name that fits, fits too
    return ["**", *segments] if segments and "/" not in pattern.rstrip("/") else segments


def _folders_on_the_way(segments: Sequence[str]) -> Iterator[str]:
    for count, segment in enumerate(segments[: min(len(segments) - 1, 16)], 1):
        if segment.strip("*"):
            yield _expression(segments[:count]) + r"\Z"


def _expression(segments: Sequence[str]) -> str:
    """It fits the start of a path whose every name ends in a slash."""
    runs = [""]
    for segment in segments:
        if segment == "**":
            runs.append("")
        else:
            runs[-1] += _name(segment)
    return runs[0] + "".join(f"(?>(?:[^/]*+/)*?{run})" for run in runs[1:] if run)


def _name(segment: str) -> str:
    pieces = [""]
    for token in _TOKEN.findall(segment):
        if token == "*":
            pieces.append("")
        else:
            pieces[-1] += _character(token)
    pieces[-1] += "/"
    return pieces[0] + "".join(f"(?>[^/]*?{piece})" for piece in pieces[1:] if piece)


def _character(token: str) -> str:
    if token == "?":
        return "[^/]"
    if len(token) < 3:
        return re.escape(token[-1])
    negated = token[1] in "!^"
    spans = ((low, high or low) for low, high in _MEMBER.findall(token[1 + negated : -1]))
    members = "".join(f"{re.escape(low)}-{re.escape(max(low, high))}" for low, high in spans)
    return f"(?!/)[{'^' * negated}{members}]"
