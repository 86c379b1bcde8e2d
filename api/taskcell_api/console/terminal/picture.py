"""What the browser is told of a screen: the rows that changed, each as runs of text with their looks."""

import json
import re
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from pyte import graphics
from pyte.screens import Char, wcwidth

from taskcell_api.console.terminal.screen import Line, Screen
from taskcell_api.console.terminal.sequences import SCROLLBACK, Reader

Colour = int | str | None  # one of the stylesheet's sixteen, "#rrggbb", or the default

_BLANK = Char(" ")
_FLAGS = ("bold", "italics", "underscore", "strikethrough", "reverse")
_SIXTEEN = {
    name: code % 10 + 8 * (code >= 90)
    for names in (graphics.FG_ANSI, graphics.FG_AIXTERM, graphics.BG_AIXTERM)
    for code, name in names.items()
    if name != "default"
} | {rgb: number for number, rgb in enumerate(graphics.FG_BG_256[1:7], 1)}


class Run(NamedTuple):
    text: str
    classes: str
    ink: Colour
    paper: Colour


class Emulator:
    def __init__(self, rows: int, columns: int) -> None:
        self._scrolled: deque[list[Run]] = deque(maxlen=SCROLLBACK)
        self._screen = Screen(rows, columns, self._keep)
        self._cursor_row = 0
        self._forget = False
        self.resize = self._screen.resize
        self.steps = Reader(self._screen).steps

    def picture(self) -> bytes:
        """All that has changed since the last one, as JSON."""
        screen, cursor = self._screen, self._screen.cursor
        self._notice_erasure()
        column = None if cursor.hidden else min(cursor.x, screen.columns - 1)
        changed = sorted(y for y in screen.dirty | {self._cursor_row, cursor.y} if y < screen.lines)
        picture = {
            "height": screen.lines,
            "rows": {
                y: _runs(screen.buffer[y], screen.columns, column if y == cursor.y else None) for y in changed
            },
            "forget": self._forget,
            "scrolled": list(self._scrolled),
            "applicationKeys": screen.application_keys,
            "bracketedPaste": screen.bracketed_paste,
        }
        screen.dirty.clear()
        self._scrolled.clear()
        self._cursor_row, self._forget = cursor.y, False
        return json.dumps(picture, separators=(",", ":")).encode()

    def _keep(self, line: Line) -> None:
        self._notice_erasure()
        self._scrolled.append(_runs(line, self._screen.columns, None))

    def _notice_erasure(self) -> None:
        if self._screen.forgotten:
            self._scrolled.clear()
            self._screen.forgotten, self._forget = False, True


def _runs(line: Line, columns: int, cursor: int | None) -> list[Run]:
    width = columns if line.default != _BLANK else min(columns, max(line, default=-1) + 1)
    while width and line[width - 1] == _BLANK:
        width -= 1
    cells = _cells(line, width if cursor is None else max(width, cursor + 1), cursor)
    runs: list[Run] = []
    for (pen, role), alike in groupby(cells, itemgetter(1, 2)):
        texts = [cell[0] for cell in alike]
        classes, ink, paper = _looks(pen, role)
        # A font's wide characters are seldom twice its others, so each gets a box of its own.
        runs += (Run(text, classes, ink, paper) for text in (texts if "wide" in role else ["".join(texts)]))
    return runs


def _cells(line: Line, width: int, cursor: int | None) -> Iterator[tuple[str, tuple[object, ...], str]]:
    """A wide character is followed by an empty cell. Either half without the other shows as a space."""
    x = 0
    while x < width:
        cell, span = line[x], 1
        text = cell.data or " "
        if not text.isascii() and wcwidth(text[0]) == 2:
            text, span = (" ", 1) if line[x + 1].data else (text, 2)
        under = cursor is not None and x <= cursor < x + span
        yield text, cell[1:], " wide" * (span == 2) + " cursor" * under
        x += span


@lru_cache(maxsize=1024)
def _looks(pen: tuple[object, ...], role: str) -> tuple[str, Colour, Colour]:
    fields = dict(zip(Char._fields[1:], pen, strict=True))
    classes = " ".join(flag for flag in _FLAGS if fields[flag]) + role
    return classes.strip(), _colour(str(fields["fg"])), _colour(str(fields["bg"]))


def _colour(name: str) -> Colour:
    return _SIXTEEN.get(name, f"#{name}" if re.fullmatch("[0-9a-f]{6}", name) else None)
