"""URL paths: the one form that is forwarded, and the ways in which a server might still read it."""

import re
import string
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import quote, unquote

from taskcell.policy.globs import Glob, SegmentGlob

MAX_LENGTH = 8192
MAX_SEGMENTS = 128
MAX_READINGS = 16

_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
_ESCAPE = re.compile(r"%([0-9A-Fa-f]{2})")
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
# Most paths: no escape, parameter, empty segment or leading dot, so every server reads them alike.
_PLAIN = re.compile(r"(?:/[\w~-][\w.~-]*)*/?", re.ASCII)
_HIDDEN_DOTS = re.compile(r"/\.\.?(?:%20)*(?:/|$)|%00")


def _without_parameters(path: str) -> str:
    return re.sub(r";[^/]*", "", path)


def _decode_delimiters(path: str) -> str:
    return path.replace("%2F", "/").replace("%3B", ";")


# What some servers do before they route, in the order in which they do it. Each may be skipped.
_HABITS: tuple[Callable[[str], str], ...] = (
    _without_parameters,
    lambda path: _tidy_escapes(re.sub(r"%25(?=[0-9A-Fa-f]{2})", "%", path)),  # a proxy decodes, then a server
    lambda path: path.replace("%5C", "/"),
    _decode_delimiters,
    _without_parameters,
    lambda path: re.sub(r"//+", "/", path),
)


def normalise_path(raw: str) -> str:
    """The path to decide on and to forward, without its query. Raises ValueError if it has no safe form.

    Only changes that RFC 3986 calls equivalent are made. Doubled and encoded slashes mean something to
    some servers, so they stay, and `Readings` covers the servers that see through them.
    """
    return Readings.of(raw).path


@dataclass(frozen=True)
class Readings:
    path: str
    exact: frozenset[tuple[str, ...]]  # each reading as decoded segments
    loose: frozenset[tuple[str, ...]]  # the same for servers that ignore case and a final slash

    @classmethod
    def of(cls, raw: str) -> "Readings":
        path = raw.partition("?")[0]
        if 0 < len(path) <= MAX_LENGTH and path.count("/") <= MAX_SEGMENTS and _PLAIN.fullmatch(path):
            exact, loose = tuple(path.split("/")[1:]), tuple(path.lower().split("/")[1:])
            return cls(path, frozenset([exact]), frozenset([_trimmed(loose)]))
        return cls.of_any(path)

    @classmethod
    def of_any(cls, raw: str) -> "Readings":
        """The same for a path with no query, the long way."""
        path = _normal_form(raw)
        exact = frozenset(tuple(map(_decode, form.split("/")[1:])) for form in _forms(path))
        loose = frozenset(tuple(part.casefold() for part in _trimmed(parts)) for parts in exact)
        return cls(path, exact, loose)


@dataclass(frozen=True)
class PathPattern:
    """`*` stands for any text within a segment, and a segment `**` for any number of segments."""

    text: str
    _exact: tuple[SegmentGlob, ...]
    _loose: tuple[SegmentGlob, ...]

    @classmethod
    def parse(cls, text: str) -> "PathPattern":
        if not text.startswith("/"):
            raise ValueError("a path starts with a slash; write it like /v1/**")
        if "?" in text or "#" in text:
            raise ValueError("rules do not see a query or fragment; leave it out")
        if any("**" in segment and segment != "**" for segment in text.split("/")):
            raise ValueError("** stands for whole segments; write it between slashes, like /v1/**")
        forms = [tuple(form.split("/")[1:]) for form in _forms(_normal_form(text.replace(" ", "%20")))]
        exact = tuple(_compile(form, str) for form in forms)
        return cls(text, exact, tuple(_compile(_trimmed(form), str.casefold) for form in forms))

    def opens(self, path: Readings) -> bool:
        """As a permission: however a server reads the path, it is within the pattern."""
        return all(any(glob.matches(reading) for glob in self._exact) for reading in path.exact)

    def touches(self, path: Readings) -> bool:
        """As a restriction: some server might read the path as within the pattern."""
        pairs = ((self._exact, path.exact), (self._loose, path.loose))
        return any(glob.matches(each) for globs, readings in pairs for glob in globs for each in readings)


def literal_pattern(path: str) -> str:
    """The pattern for just this normalised path."""
    return path.replace("*", "%2A")


def _normal_form(path: str) -> str:
    if len(path) > MAX_LENGTH:
        raise ValueError(f"the path is longer than {MAX_LENGTH} characters")
    if not path.startswith("/") or re.search(r"[\x00-\x20\x7f#\ud800-\udfff]", path):
        raise ValueError("the path must start with a slash, and hold no space, '#' or control character")
    escaped = _tidy_escapes(quote(_STRAY_PERCENT.sub("%25", path), safe="/%!$&'()*+,;=:@[]"))
    if len(escaped) > MAX_LENGTH:
        raise ValueError(f"the path is longer than {MAX_LENGTH} characters once it is encoded")
    kept: list[str] = []
    segments = escaped.split("/")[1:]
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments[-1] in (".", ".."):
        kept.append("")
    return "/" + "/".join(kept)


def _tidy_escapes(path: str) -> str:
    def tidy(escape: re.Match[str]) -> str:
        character = chr(int(escape[1], 16))
        return character if character in _UNRESERVED else escape[0].upper()

    return _ESCAPE.sub(tidy, path)


def _forms(path: str) -> set[str]:
    forms = {path}
    for habit in _HABITS:
        forms |= {habit(form) for form in forms}
        if len(forms) > MAX_READINGS:
            raise ValueError("the path mixes too many encodings and separators to tell where it leads")
    if any(_HIDDEN_DOTS.search(form) for form in forms):
        raise ValueError("the path hides a '..', '.' or NUL behind an encoding, a backslash or a ';'")
    if any(form.count("/") > MAX_SEGMENTS for form in forms):
        raise ValueError(f"the path has more than {MAX_SEGMENTS} segments")
    return forms


def _decode(text: str) -> str:
    return unquote(text, errors="surrogateescape")


def _trimmed(segments: tuple[str, ...]) -> tuple[str, ...]:
    return segments[:-1] if segments[-1] == "" else segments


def _compile(segments: tuple[str, ...], fold: Callable[[str], str]) -> SegmentGlob:
    runs: list[tuple[Glob, ...]] = [()]
    for segment in segments:
        if segment == "**":
            runs.append(())
        else:
            runs[-1] += (Glob(tuple(fold(_decode(piece)) for piece in segment.split("*"))),)
    return SegmentGlob(tuple(runs))
