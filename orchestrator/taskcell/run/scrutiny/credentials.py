"""Looks for a run's credentials, and their placeholders, in a change."""

import asyncio
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType

from pydantic import SecretStr

from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.text import one_line
from taskcell.delivery.git import GitError
from taskcell.delivery.objects import PIECE, map_blobs, new_blob, old_blob
from taskcell.delivery.workbench import Change, Workbench
from taskcell.gateway.egress.masking import spellings
from taskcell.run.scrutiny.wording import some_of

SHORTEST = 8  # local model servers take any key, and people give them `x` or `none`

# Dropped from both sides, so that wrapped base64, spaced hex, UTF-16 and UTF-32 need no forms of their own.
_FILLER = b"\0\t\n\r "
_NONE: Mapping[str, Path] = MappingProxyType({})


class Needles:
    """Texts by the names of their variables, in each common encoding."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        values = {name: os.fsencode(text.strip()) for name, text in texts.items()}
        self._forms = {name: _forms(value) for name, value in values.items() if len(_bare(value)) >= SHORTEST}
        self._overlap = max((len(form) for forms in self._forms.values() for form in forms), default=0)

    def __bool__(self) -> bool:
        return bool(self._forms)

    def among(self, pieces: Iterable[bytes]) -> frozenset[str]:
        found: set[str] = set()
        window = b""
        for piece in pieces:
            window = window[-self._overlap :] + _bare(piece)
            found.update(name for name, forms in self._forms.items() if any(form in window for form in forms))
        return frozenset(found)


async def find_values(
    bench: Workbench, change: Change, credentials: Mapping[str, SecretStr], lfs: Mapping[str, Path] = _NONE
) -> tuple[Reason, ...]:
    """`lfs` has the content of the change's new LFS files, by their paths."""
    needles = Needles({name: value.get_secret_value() for name, value in credentials.items()})
    try:
        places = await _search(bench, change, needles, lfs, inherited=True)
    except GitError as error:
        message = f"The change could not be searched for secrets ({error}), so it was withheld. Submit again."
        return (Reason(code=ReasonCode.SECRET_IN_CHANGE, message=message),)
    if not places:
        return ()
    message = (
        f"The change holds the real value of {some_of(places, '; ')}. It was withheld: it is neither in the "
        "bundle nor delivered. No guest is given that value, so find where it came from, replace the "
        "secret, and submit again."
    )
    return (Reason(code=ReasonCode.SECRET_IN_CHANGE, message=message),)


async def find_placeholders(
    bench: Workbench, change: Change, placeholders: Mapping[str, str], lfs: Mapping[str, Path] = _NONE
) -> tuple[Reason, ...]:
    if not (places := await _search(bench, change, Needles(placeholders), lfs, inherited=False)):
        return ()
    message = (
        f"The change holds the placeholder of {some_of(places, '; ')}. A placeholder is worthless outside "
        "this run, but the agent wrote down what it took for a secret. Take it out, and have the code read "
        "the variable."
    )
    return (Reason(code=ReasonCode.SECRET_IN_CHANGE, message=message),)


async def _search(
    bench: Workbench, change: Change, needles: Needles, lfs: Mapping[str, Path], *, inherited: bool
) -> list[str]:
    """With `inherited`, what a changed file held at the base counts too, since a patch quotes old lines."""
    if not needles:
        return []
    blobs = (blob for path in change.paths for blob in (old_blob(path), new_blob(path)))
    brought = await _brought(bench, change) if inherited else []
    held = await map_blobs(bench.git, [change.commit, *blobs, *brought], needles.among)

    def shown(path: str) -> str:
        return (
            "a file whose name cannot be shown" if needles.among([os.fsencode(path)]) else one_line(path, 120)
        )

    def places() -> Iterator[str]:
        yield from (f"{name} in the commit's message" for name in sorted(held[change.commit]))
        for path in change.paths:
            before, after = (held.get(blob or "", frozenset()) for blob in (old_blob(path), new_blob(path)))
            in_name, where = needles.among([os.fsencode(path.path)]), shown(path.path)
            if inherited or path.added:
                yield from (f"{name} in the name of a file" for name in sorted(in_name))
            yield from (f"{name} in {where}" for name in sorted(after - before))
            if inherited:
                yield from (f"{name} in {where}, which held it at the base" for name in sorted(before))
        for name_in_tree, content in lfs.items():
            with content.open("rb") as file:
                names = needles.among(iter(partial(file.read, PIECE), b""))
            yield from (f"{name} in {shown(name_in_tree)}" for name in sorted(names))

    found = await asyncio.to_thread(lambda: list(dict.fromkeys(places())))
    return found or sorted({f"{name} in one of its commits" for each in brought for name in held[each]})


async def _brought(bench: Workbench, change: Change) -> list[str]:
    """Every object that the base lacks. A rebased branch may have several commits."""
    span = (change.commit, f"^{bench.base}")
    return (await bench.git.text("rev-list", "--objects", "--no-object-names", *span)).split()


def _bare(content: bytes) -> bytes:
    return content.translate(None, _FILLER)


def _forms(value: bytes) -> tuple[bytes, ...]:
    escaped = (prefix + value.hex(" ").replace(" ", prefix) for prefix in ("", "%", "\\x", "\\u00"))
    in_hex = {text.encode() for each in escaped for text in (each, _upper_digits(each))}
    forms = set(map(_bare, spellings(value) | in_hex))
    return tuple(form for form in forms if not any(other in form for other in forms - {form}))


def _upper_digits(text: str) -> str:
    return text.translate(str.maketrans("abcdef", "ABCDEF"))
