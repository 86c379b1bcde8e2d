"""Names travel and are stored as UTF-8, whatever this process's locale makes of them."""

import os
from pathlib import Path


def as_text(native: str | Path) -> str:
    return os.fsencode(native).decode(errors="surrogateescape")


def as_native(text: str) -> str:
    return os.fsdecode(text.encode(errors="surrogateescape"))
