"""Characters with no visible shape, which could make two different actions look the same."""

import unicodedata
from collections.abc import Iterator
from itertools import groupby

_CATEGORIES = ("Cc", "Cf", "Cn", "Co", "Cs", "Zl", "Zp", "Zs")
# Unicode files these blanks under letters, marks and symbols: fillers, variation selectors and the like.
_BLANKS = frozenset(
    chr(code)
    for codes in (
        (0x34F, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x2800, 0x3164, 0xFFA0),
        range(0x180B, 0x1810),
        range(0xFE00, 0xFE10),
        range(0xE0100, 0xE01F0),
    )
    for code in codes
)


def spelled_out(text: str) -> Iterator[tuple[str, bool]]:
    """The text in runs, each with whether it is escapes that stand for unseen characters. Newlines stay."""
    for unseen, characters in groupby(text, _is_unseen):
        run = "".join(characters)
        yield ascii(run)[1:-1] if unseen else run, unseen


def _is_unseen(character: str) -> bool:
    if " " <= character <= "~" or character == "\n":
        return False
    return character in _BLANKS or unicodedata.category(character) in _CATEGORIES
