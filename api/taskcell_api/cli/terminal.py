"""All that the commands print. Answers go to stdout, and progress and errors to stderr."""

import contextlib
import io
import json
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, TextIO

from taskcell.core.text import printable

Tone = Literal["plain", "strong", "faint", "good", "warning", "bad"]

_SGR: dict[Tone, str] = {"strong": "1", "faint": "2", "good": "1;32", "warning": "33", "bad": "1;31"}
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"


class Terminal:
    """Escapes whatever it is given, so no caller has to know which text is foreign."""

    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self._answered = False
        self._pinned = ""
        self._board: Sequence[str] = ()
        self._turn = threading.RLock()  # at stderr
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")

    def say(self, text: str = "", tone: Tone = "plain") -> None:
        """The answer, for people. Silent under `--json`."""
        if not self.as_json:
            _write(sys.stdout, text, tone)

    def table(self, rows: Iterable[Sequence[str]], indent: str = "") -> None:
        for line in aligned(rows, indent):
            self.say(line)

    def answer(self, value: object) -> None:
        """The answer, for programs. Silent without `--json`, and after the first."""
        if self.as_json and not self._answered:
            self._answered = True
            _write(sys.stdout, json.dumps(value, indent=2), "plain")

    def note(self, text: str = "", tone: Tone = "plain") -> None:
        """Progress. A task goes on when nobody is left to read it."""
        with self._turn, contextlib.suppress(OSError):
            pinned, board = self._pinned, self._board
            self._pin("")
            self._draw(())
            _write(sys.stderr, text, tone)
            self._draw(board)
            self._pin(pinned)

    def warn(self, text: str) -> None:
        self.note(hanging("warning: ", text), "warning")

    @contextlib.contextmanager
    def pinning(self) -> Iterator[Callable[[str], None]]:
        """Gives a way to set a line that stays below the notes, and goes on leaving. Needs a terminal."""
        try:
            yield self._pin
        finally:
            self._pin("")

    @contextlib.contextmanager
    def board(self) -> Iterator[Callable[[Sequence[str]], None] | None]:
        """As `pinning`, for lines between the notes and that one. None unless stderr can be redrawn."""
        if sys.stderr is None or not sys.stderr.isatty() or os.getenv("TERM") == "dumb":
            yield None
            return
        try:
            yield self._draw
        finally:
            self._draw(())

    @property
    def board_height(self) -> int:
        """Lines that have scrolled off the screen could not be redrawn."""
        with contextlib.suppress(OSError):
            return max(3, (os.get_terminal_size(sys.stderr.fileno()).lines or 24) - 2)
        return 3

    def _draw(self, lines: Sequence[str]) -> None:
        with self._turn, contextlib.suppress(OSError):
            if (lines := tuple(lines)) == self._board:
                return
            pinned = self._pinned
            self._pin("")
            up = f"\x1b[{len(self._board)}A" if self._board else ""
            self._board = lines
            text = "".join(f"{printable(line)}\n" for line in lines)
            sys.stderr.write(f"\r{up}\x1b[J{_NO_WRAP}{text}{_WRAP}")
            sys.stderr.flush()
            self._pin(pinned)

    def _pin(self, line: str) -> None:
        with self._turn, contextlib.suppress(OSError):
            if line == self._pinned:
                return
            # Only the cursor's own row can be redrawn, so the line must not wrap. Its end is what is typed.
            room = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
            blank = " " * min(room, len(printable(self._pinned)))
            self._pinned = line
            sys.stderr.write(f"\r{blank}\r{printable(line)[-room:]}")
            sys.stderr.flush()


def aligned(rows: Iterable[Sequence[str]], indent: str = "") -> Iterator[str]:
    """Each row in columns. Only the last may hold several lines."""
    cells = [
        [*(printable(cell).replace("\n", "\\n") for cell in row[:-1]), printable(row[-1])] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*(row[:-1] for row in cells), strict=True)]
    for *leading, last in cells:
        start = indent + "".join(cell.ljust(w + 2) for cell, w in zip(leading, widths, strict=True))
        yield hanging(start, last).rstrip()


def hanging(label: str, text: str) -> str:
    """Later lines are indented, so that a foreign one cannot pass for a line of taskcell's own."""
    return label + text.replace("\n", "\n" + " " * len(label))


def _write(stream: TextIO | None, text: str, tone: Tone) -> None:
    if stream is None:  # the process was started with this descriptor closed
        return
    text = printable(text)
    if tone in _SGR and stream.isatty() and not os.environ.get("NO_COLOR") and os.getenv("TERM") != "dumb":
        text = f"\x1b[{_SGR[tone]}m{text}\x1b[0m"
    try:
        stream.write(text + "\n")
        stream.flush()
    except OSError:
        # Python flushes again as it exits, and would report the same failure in its own words.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise
