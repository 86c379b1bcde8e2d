"""pyte's screen, with what xterm's programs also expect, and with no state that output can grow."""

import copy
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyte
from pyte import charsets, modes
from pyte.screens import Char, Margins, StaticDefaultDict, wcwidth

Line = StaticDefaultDict[int, Char]

_ALTERNATE = (47, 1047, 1049)
_APPLICATION_KEYS, _WRAP, _SHOW_CURSOR, _BRACKETED_PASTE = 1, 7, 25, 2004
_CELL_LENGTH = 5  # a character and its combining marks


class Screen(pyte.Screen):
    """`scrolled` is given each line that leaves the top of the main screen."""

    def __init__(self, rows: int, columns: int, scrolled: Callable[[Line], None]) -> None:
        self._scrolled = scrolled
        self.forgotten = False  # the scrollback was erased, and the browser has yet to hear
        super().__init__(columns, rows)

    def reset(self) -> None:
        super().reset()
        self.application_keys = self.bracketed_paste = False
        self._main: dict[int, Line] | None = None  # while the alternate screen shows
        self._saved = self._main_cursor = copy.copy(self.cursor)
        self._last = " "

    def resize(self, lines: int | None = None, columns: int | None = None) -> None:
        lines, columns = lines or self.lines, columns or self.columns
        self.margins = None
        if (lost := self.cursor.y + 1 - lines) > 0:
            self.scroll_up(lost)
        self.lines, self.columns = lines, columns
        for y in [y for y in self.buffer if y >= lines]:
            del self.buffer[y]
        for line in (*self.buffer.values(), *(self._main or {}).values()):
            for x in [x for x in line if x >= columns]:
                del line[x]
        self.tabstops = set(range(8, columns, 8))
        self.ensure_hbounds()
        self.ensure_vbounds()
        self.dirty.update(range(lines))

    def draw(self, data: str) -> None:
        """Takes no control characters."""
        self._last = data[-1]
        if data.isascii():
            super().draw(data)
            return
        for character in data:
            width = wcwidth(character)
            if width == 2 and self.cursor.x == self.columns - 1:
                super().draw(" ")
            if width > 0:
                super().draw(character)
            elif unicodedata.category(character).startswith("M"):
                self._combine(character)

    def repeat(self, count: int) -> None:
        self.draw(self._last * min(count or 1, self.columns))

    def choose_charset(self, name: str) -> None:
        self.g0_charset = charsets.VT100_MAP if name == "0" else charsets.LAT1_MAP

    def switch(self, mode: int, on: bool) -> None:
        """One of DEC's private modes."""
        if mode in _ALTERNATE:
            self._alternate(on)
        elif mode == _APPLICATION_KEYS:
            self.application_keys = on
        elif mode == _BRACKETED_PASTE:
            self.bracketed_paste = on
        elif mode in (_WRAP, _SHOW_CURSOR):
            (self.set_mode if on else self.reset_mode)(mode, private=True)

    def inserting(self, on: bool) -> None:
        (self.set_mode if on else self.reset_mode)(modes.IRM)

    def save_cursor(self) -> None:
        self._saved = copy.copy(self.cursor)

    def restore_cursor(self) -> None:
        self._put_back(self._saved)

    def next_line(self) -> None:
        self.index()
        self.carriage_return()

    def back_tab(self, count: int) -> None:
        self.cursor.x = max(0, (self.cursor.x + 7) // 8 - (count or 1)) * 8

    def index(self) -> None:
        if self.cursor.y == self._region.bottom:
            self.scroll_up(1)
        else:
            self.cursor_down()

    def scroll_up(self, count: int) -> None:
        top, bottom = self._region
        count = min(count or 1, bottom + 1 - top)
        if top == 0 and self._main is None:
            for y in range(count):
                self._scrolled(self.buffer[y])
        self._shift(top, count)

    def scroll_down(self, count: int) -> None:
        self._shift(self._region.top, -(count or 1))

    def delete_lines(self, count: int | None = None) -> None:
        """pyte's leaves a line in place if the one that should replace it is empty."""
        if self._region.top <= self.cursor.y <= self._region.bottom:
            self._shift(self.cursor.y, count or 1)
            self.carriage_return()

    def erase_line(self, how: int) -> None:
        if how <= 2:
            with self._erasing():
                self.erase_in_line(how)

    def erase_cells(self, count: int) -> None:
        with self._erasing():
            self.erase_characters(count)

    def erase_display(self, how: int) -> None:
        rows = {0: range(self.cursor.y + 1, self.lines), 1: range(self.cursor.y), 2: range(self.lines)}
        for y in rows.get(how, ()):
            self.buffer[y] = Line(self._blank)
            self.dirty.add(y)
        if how < 2:
            self.erase_line(how)
        self.forgotten |= how == 3

    @property
    def _region(self) -> Margins:
        return self.margins or Margins(0, self.lines - 1)

    @property
    def _blank(self) -> Char:
        return Char(" ", bg=self.cursor.attrs.bg)

    @contextmanager
    def _erasing(self) -> Iterator[None]:
        """Of the pen, only the background colour fills what is erased."""
        pen, self.cursor.attrs = self.cursor.attrs, self._blank
        yield
        self.cursor.attrs = pen

    def _shift(self, top: int, up: int) -> None:
        """Moves the lines from `top` to the region's end."""
        rows = range(top, self._region.bottom + 1)
        before = {y: self.buffer.pop(y) for y in rows if y in self.buffer}
        self.buffer.update({y - up: line for y, line in before.items() if y - up in rows})
        self.dirty.update(rows)

    def _combine(self, mark: str) -> None:
        line, x = self.buffer[self.cursor.y], self.cursor.x - 1
        x -= not line[x].data  # the right half of a wide character
        if x >= 0 and 0 < len(line[x].data) < _CELL_LENGTH:
            line[x] = line[x]._replace(data=line[x].data + mark)
            self.dirty.add(self.cursor.y)

    def _alternate(self, on: bool) -> None:
        if on and self._main is None:
            self._main, self._main_cursor = dict(self.buffer), copy.copy(self.cursor)
            self.buffer.clear()
        elif not on and self._main is not None:
            # The window may have become lower meanwhile.
            lost = max(0, self._main_cursor.y + 1 - self.lines)
            for y in range(lost):
                self._scrolled(self._main.get(y, Line(self.default_char)))
            self.buffer.clear()
            self.buffer.update({y - lost: it for y, it in self._main.items() if 0 <= y - lost < self.lines})
            self._main = None
            self._put_back(self._main_cursor)
        self.dirty.update(range(self.lines))

    def _put_back(self, saved: pyte.screens.Cursor) -> None:
        self.cursor.x, self.cursor.y, self.cursor.attrs = saved.x, saved.y, saved.attrs
        self.ensure_hbounds()
        self.ensure_vbounds()
