"""A project's folder, which is only ever read as data."""

import json
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from taskcell.core.errors import BadInput
from taskcell.core.text import one_line
from taskcell.core.units import MIB

_MAX_BYTES = 64 * MIB  # a large monorepo's lock file fits


@dataclass(frozen=True)
class Table:
    """Parsed data in which whatever is missing, or of another type, reads as empty."""

    _fields: dict[str, Any]

    def __contains__(self, key: str) -> bool:
        return key in self._fields

    def get(self, *keys: str) -> object:
        value: object = self._fields
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def text(self, *keys: str) -> str:
        value = self.get(*keys)
        return value if isinstance(value, str) else ""

    def names(self, *keys: str) -> list[str]:
        """A table's keys, or a list's texts."""
        value = self.get(*keys)
        return [each for each in value if isinstance(each, str)] if isinstance(value, dict | list) else []


@dataclass(frozen=True)
class Folder:
    path: Path

    def has(self, *patterns: str) -> bool:
        return any(map(self.files, patterns))

    def files(self, pattern: str) -> list[str]:
        return sorted(str(path.relative_to(self.path)) for path in self.path.glob(pattern) if path.is_file())

    def text(self, name: str) -> str:
        """Empty if there is no such file."""
        if not (self.path / name).is_file():
            return ""
        with (self.path / name).open("rb") as file:
            content = file.read(_MAX_BYTES)
        return content.decode(json.detect_encoding(content), "replace").replace("\r\n", "\n")

    def toml(self, name: str) -> Table:
        return self._parsed(name, tomllib.loads)

    def json(self, name: str) -> Table:
        return self._parsed(name, json.loads)

    def _parsed(self, name: str, parse: Callable[[str], Any]) -> Table:
        try:
            fields = parse(text) if (text := self.text(name)).strip() else {}
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{self.path / name} cannot be read: {one_line(str(error))}. Mend it.") from None
        return Table(fields if isinstance(fields, dict) else {})
