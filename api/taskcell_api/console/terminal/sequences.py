"""Reads a guest's output into calls on a screen, a bounded step at a time.

pyte's own reader keeps an unended sequence without limit, raises on an odd one, and prints parts of those
that it does not know. Here, what the tables lack is dropped whole: titles, links, the clipboard, queries.
"""

import codecs
import re
from collections.abc import Callable, Iterator

from taskcell_api.console.terminal.screen import Screen

SCROLLBACK = 1000  # lines

_TOKEN = re.compile(
    r"(?P<text>[^\x00-\x1f\x7f-\x9f\u2028\u2029]{1,80})"
    r"|\x1b\[(?P<parameters>[ -?]{0,128})(?P<command>[@-~])"
    r"|(?P<unfinished>\x1b(?:\[[ -?]{0,128}|[ -/]{0,2})\Z)"
    r"|\x1b(?P<string>[]PX^_])"
    r"|\x1b(?P<escape>[ -/]{0,2}[0-~])"
    r"|(?P<control>.)",
    re.DOTALL,
)
_STRING_END = re.compile(r"[\x07\x18\x1a\x1b]")
_NUMBERS = re.compile(r"(\??)([0-9;:]*)")
_ONLY_SCROLLS = re.compile(r"(?:[^\x1b]++|\x1b\[[0-9;:]{0,128}+[mK])*+")
_PEN = re.compile(r"\x1b\[[0-9;:]*m")
_PEN_MEMORY = 4096  # characters of skipped output in which to look for the colours that it left on

_PLAIN: dict[str, Callable[[Screen], None]] = {
    "\b": Screen.backspace,
    "\t": Screen.tab,
    "\r": Screen.carriage_return,
    **dict.fromkeys("\n\v\fD", Screen.index),
    "7": Screen.save_cursor,
    "8": Screen.restore_cursor,
    "E": Screen.next_line,
    "H": Screen.set_tab_stop,
    "M": Screen.reverse_index,
    "c": Screen.reset,
}
_COUNTED: dict[str, Callable[[Screen, int], None]] = {
    "@": Screen.insert_characters,
    "A": Screen.cursor_up,
    **dict.fromkeys("Be", Screen.cursor_down),
    **dict.fromkeys("Ca", Screen.cursor_forward),
    "D": Screen.cursor_back,
    "E": Screen.cursor_down1,
    "F": Screen.cursor_up1,
    **dict.fromkeys("G`", Screen.cursor_to_column),
    "J": Screen.erase_display,
    "K": Screen.erase_line,
    "L": Screen.insert_lines,
    "M": Screen.delete_lines,
    "P": Screen.delete_characters,
    "S": Screen.scroll_up,
    "T": Screen.scroll_down,
    "X": Screen.erase_cells,
    "Z": Screen.back_tab,
    "b": Screen.repeat,
    "d": Screen.cursor_to_line,
    "g": Screen.clear_tab_stop,
}


class Reader:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._in_string = False

    def steps(self, data: bytes) -> Iterator[None]:
        """No step costs more than drawing the screen once. Take them all before giving more data."""
        text, self._unfinished = self._unfinished + self._decoder.decode(data), ""
        if not self._in_string:
            text = _without_the_unseen(text, SCROLLBACK + 2 * self._screen.lines)
        at = 0
        while at < len(text):
            if self._in_string:
                if not (end := _STRING_END.search(text, at)):
                    return
                at, self._in_string = end.start(), False
            token = _TOKEN.match(text, at)
            assert token
            self._obey(token)
            at = token.end()
            yield

    def _obey(self, token: re.Match[str]) -> None:
        match token.lastgroup:
            case "text":
                self._screen.draw(token[0])
            case "command" if numbers := _NUMBERS.fullmatch(token["parameters"]):
                self._command(token["command"], numbers[2], private=bool(numbers[1]))
            case "unfinished":
                self._unfinished = token[0]
            case "string":
                self._in_string = True
            case "escape" if token["escape"].startswith("("):
                self._screen.choose_charset(token["escape"][1:])
            case "escape" | "control" if action := _PLAIN.get(token[token.lastgroup]):
                action(self._screen)

    def _command(self, command: str, parameters: str, *, private: bool) -> None:
        screen = self._screen
        numbers = [number for each in parameters.split(";") for number in _numbers(each)]
        first, second, *_ = *numbers, 0, 0
        if private:
            for mode in set(numbers) if command in "hl" else ():
                screen.switch(mode, command == "h")
        elif command in _COUNTED:
            _COUNTED[command](screen, first)
        elif command in "Hf":
            screen.cursor_position(first, second)
        elif command == "m" and numbers:
            screen.select_graphic_rendition(*numbers)
        elif command == "r":
            screen.set_margins(first or 1, second or screen.lines)
        elif command in "hl" and first == 4:
            screen.inserting(command == "h")
        elif command in "su":
            (screen.save_cursor if command == "s" else screen.restore_cursor)()


def _numbers(parameter: str) -> list[int]:
    """Colons join the parts of one colour or underline, which pyte knows only by their older spelling."""
    match parts := [min(int(part or 0), 9999) for part in parameter.split(":")]:
        case [38 | 48 as layer, 2, *_, red, green, blue]:
            return [layer, 2, red, green, blue]
        case [4, shape]:
            return [4 if shape else 24]
        case [_] | [38 | 48, 5, _]:
            return parts
    return []


def _without_the_unseen(text: str, kept: int) -> str:
    """Skips opening lines that would only scroll out of the scrollback, to catch up with a flood."""
    plain = _ONLY_SCROLLS.match(text)
    assert plain
    skipped, *rest = plain[0].rsplit("\r\n", kept)
    if len(rest) < kept:
        return text
    return "".join(_PEN.findall(skipped[-_PEN_MEMORY:])) + text[len(skipped) :]
