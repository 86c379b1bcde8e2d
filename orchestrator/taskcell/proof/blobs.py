"""Large values, each stored once under its SHA-256, and the places where entries refer to them."""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from pydantic import JsonValue
from pydantic_core import from_json

from taskcell.core.errors import NotFound
from taskcell.core.events.base import Entry, Event
from taskcell.core.text import one_line
from taskcell.core.units import KIB
from taskcell.proof.files import read_bounded
from taskcell.proof.layout import BLOBS, DIGEST, Fault

_MAX_LINK = 4 * KIB


def blob_path(folder: Path, digest: str) -> Path:
    if DIGEST.fullmatch(digest) and (path := folder / BLOBS / digest).is_file():
        return path
    raise NotFound(f"the run has no blob {one_line(digest, 70)}; a blob's name is its SHA-256 in hex")


def read_blob(folder: Path, digest: str) -> bytes:
    return blob_path(folder, digest).read_bytes()


def declared_blob_fields(kind: type[Event] = Event) -> dict[str, tuple[str, ...]]:
    """By entry type. The seal carries this, so that a verifier need not know the types."""
    fields = {kind.type: kind.blob_fields} if kind.blob_fields and hasattr(kind, "type") else {}
    for child in kind.__subclasses__():
        fields |= declared_blob_fields(child)
    return fields


def blobs_named(entry: Entry) -> list[tuple[str, str]]:
    """Each field that names a blob, with its digest."""
    fields = declared_blob_fields().get(entry.type, ())
    return [(field, digest) for field in fields for digest in _strings_at(entry.data, field.split("."))]


class References:
    """Follows entries to the blobs that they name, and raises a Fault at the first that is not there.

    It opens only files among `names`, which have been checked against the seal.
    """

    def __init__(self, folder: Path, fields: Mapping[str, Sequence[str]], names: Container[str]) -> None:
        self._folder = folder
        self._paths = {kind: [field.split(".") for field in each] for kind, each in fields.items()}
        self._names = names
        self._links_seen: set[str] = set()

    def check(self, entry: Entry) -> None:
        for path in self._paths.get(entry.type, ()):
            for digest in _strings_at(entry.data, path):
                self._require(entry, digest)
        if entry.type == "model.request":
            self._check_conversation(entry, entry.data.get("conversation"))

    def _check_conversation(self, entry: Entry, digest: JsonValue) -> None:
        while isinstance(digest, str) and digest not in self._links_seen:
            self._require(entry, digest)
            self._links_seen.add(digest)
            try:
                link = from_json(read_bounded(f"{self._folder}/{BLOBS}/{digest}", _MAX_LINK))
                message, digest = link["message"], link["previous"]
            except (ValueError, KeyError, TypeError):
                raise Fault(f"entry {entry.seq} refers to a conversation with a malformed link") from None
            self._require(entry, str(message))

    def _require(self, entry: Entry, digest: str) -> None:
        if f"{BLOBS}/{digest}" not in self._names:
            raise Fault(f"entry {entry.seq} refers to a missing blob, {one_line(digest, 70)}")


def _strings_at(value: JsonValue, path: Sequence[str]) -> list[str]:
    """Looks through every list on the way."""
    if isinstance(value, dict):
        inner = value.get(path[0]) if path else None
        return [] if inner is None else _strings_at(inner, path[1:])
    if isinstance(value, list):
        return [found for item in value for found in _strings_at(item, path)]
    return [value] if isinstance(value, str) and not path else []
