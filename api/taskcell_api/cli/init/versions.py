"""Whether a toolchain's version is one that a project accepts, in npm's, Poetry's or PEP 440's spelling."""

import re
from collections.abc import Iterable

Version = tuple[int, ...]

_BOUND = re.compile(r"(>=|<=|~=|==|!=|[<>^~=])?\s*v?([0-9]{1,9}(?:\.[0-9]{1,9}){0,2})[\w.*+-]*")


def version_in(text: str) -> Version:
    """The first that it names, or none."""
    match = _BOUND.search(text)
    return tuple(map(int, match[2].split("."))) if match else ()


def spelled(version: Version) -> str:
    return ".".join(map(str, version))


def accepts(wanted: str, version: Version) -> bool:
    """A range that names no version, such as `lts/*`, accepts all."""
    choices = re.sub(r"(\S+) +- +(\S+)", r">=\1 <=\2", wanted[:400]).split("||")
    return any(all(_within(bound, version) for bound in _BOUND.finditer(choice)) for choice in choices)


def first_accepted(ranges: Iterable[str], versions: Iterable[Version]) -> Version | None:
    wanted = set(ranges)
    return next((version for version in versions if all(accepts(each, version) for each in wanted)), None)


def _within(match: re.Match[str], version: Version) -> bool:
    operator, bound = match[1], version_in(match[2])
    ours = version[: len(bound)]
    if fixed := {"^": 1, "~": 2, "~=": len(bound) - 1}.get(operator):
        return ours >= bound and ours[:fixed] == bound[:fixed]
    order = {">=": ours >= bound, "<=": ours <= bound, ">": version > bound, "<": ours < bound}
    return order.get(operator, (ours == bound) != (operator == "!="))
