import gc
import json
import sys
from types import MethodType

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskcell.core.text import printable
from taskcell_api.console.terminal.picture import Emulator
from taskcell_api.console.terminal.sequences import SCROLLBACK


class Browser:
    """Keeps what the pictures add up to, as terminal.js does."""

    def __init__(self, *output, rows=4, columns=10):
        self.emulator = Emulator(rows, columns)
        self.runs, self.scrolled = {}, []
        self.write(*output)

    def write(self, *output):
        for piece in output or [""]:
            self.steps = len(list(self.emulator.steps(piece.encode() if isinstance(piece, str) else piece)))
            self.picture = picture = json.loads(self.emulator.picture())
            self.runs |= {int(y): runs for y, runs in picture["rows"].items()}
            self.scrolled = ([] if picture["forget"] else self.scrolled) + picture["scrolled"]

    @property
    def rows(self):
        return [text(self.runs[y]) for y in range(self.picture["height"])]

    @property
    def scrollback(self):
        return [text(runs) for runs in self.scrolled[-SCROLLBACK:]]


def text(runs):
    return "".join(run[0] for run in runs).rstrip()


@pytest.mark.parametrize(
    ("output", "rows"),
    [
        ("0123456789ab", ["0123456789", "ab", "", ""]),
        ("abc\b\b\x1b[P\x1b[2@x\tz", ["ax c    z", "", "", ""]),
        ("a\r\n\r\nc\x1b[H\x1b[M", ["", "c", "", ""]),
        ("a\r\nb\r\nc\r\nd\x1b[2;3r\x1b[S", ["a", "c", "", "d"]),
        ("a\r\nb\x1b[2T", ["", "", "a", "b"]),
        ("a\x1b[H\x1bMb", ["b", "a", "", ""]),
        ("ab\r\ncd\r\nef\x1b[2;2H\x1b[J", ["ab", "c", "", ""]),
        ("-\x1b[4b\x1bE\x1b(0lqk\x1b(Bq", ["-----", "┌─┐q", "", ""]),
        ("a\x1b7\r\nb\x1b8c\r\n\x1b8d", ["ad", "b", "", ""]),
        ("123456789日本", ["123456789", "日本", "", ""]),
        ("日本\rx", ["x 本", "", "", ""]),
        ("e\u0301\u200d\u202eok", ["e\u0301ok", "", "", ""]),
        ("<b>&amp;", ["<b>&amp;", "", "", ""]),
    ],
)
def test_output_is_drawn_as_xterm_would_however_it_is_cut(output, rows):
    assert Browser(output).rows == rows
    assert Browser(*(bytes([byte]) for byte in output.encode())).rows == rows


@pytest.mark.parametrize(
    "sequence",
    [
        "\x1b]0;title\x07",
        "\x1b]52;c;ZXZpbA==\x1b\\",
        "\x1b]8;;javascript:alert(1)\x1b\\",
        "\x1bP+q544e\x1b\\",
        "\x1b[6n\x1b[c\x1b[>c\x1b[21t\x1b[?12$p",
        "\x1b[>4;2m\x1b[?4m\x1b[2 q\x1b[=1u\x1b[0%m",
        "\x1b[?3h\x1b[?6h\x1b[9K\x1b[9J\x1b#8\x9b\x00\x0e",
    ],
)
def test_titles_links_queries_and_odd_sequences_leave_no_trace(sequence):
    assert Browser(f"a{sequence}b").runs == Browser(*f"a{sequence}b").runs == Browser("ab").runs


def test_runs_carry_colours_by_number_or_as_checked_hex_and_the_cursor():
    pens = "\x1b[1;31ma\x1b[0;105mb\x1b[0;38;5;208mc\x1b[38:2::1:2:3;4:3md\x1b[0;38;2;999;0;0me\x1b[m日"
    assert Browser(pens).runs[0] == [
        ["a", "bold", 1, None],
        ["b", "", None, 13],
        ["c", "", "#ff8700", None],
        ["d", "underscore", "#010203", None],
        ["e", "", None, None],
        ["日", "wide", None, None],
        [" ", "cursor", None, None],
    ]
    assert Browser("\x1b[?25l\x1b[4;44m\x1b[2J").runs[3] == [[" " * 10, "", None, 4]]


def test_a_picture_holds_only_the_rows_that_changed_and_the_modes_of_the_keys():
    browser = Browser("a\r\nb", "c\x1b[?1;2004h")
    assert list(browser.picture["rows"]) == ["1"]
    assert browser.picture["applicationKeys"] is browser.picture["bracketedPaste"] is True


def test_the_alternate_screen_leaves_the_main_one_and_its_scrollback_alone():
    browser = Browser("1\r\n2\r\n3\r\n4\r\n$ ", "\x1b[?1049h\x1b[H" + "less\r\n" * 9)
    assert browser.rows == ["less", "less", "less", ""]
    browser.write("\x1b[?1049lx")
    assert (browser.scrollback, browser.rows) == (["1"], ["2", "3", "4", "$ x"])
    browser.write("\r\n\x1b[H\x1b[2J\x1b[3J")
    assert (browser.scrollback, browser.rows) == ([], [""] * 4)


@pytest.mark.parametrize("meanwhile", ["", "\x1b[?1049h\x1b[H"])
def test_a_lower_window_keeps_the_cursors_line_and_scrolls_the_rest(meanwhile):
    browser = Browser("1\r\n2\r\n3" + meanwhile)
    browser.emulator.resize(2, 5)
    browser.write("\x1b[?1049lx")
    assert (browser.scrollback, browser.rows) == (["1"], ["2", "3x"])


def test_a_flood_is_skipped_through_to_the_same_screen_and_scrollback():
    browser = Browser("\x1b[32m" + "".join(f"{number}\r\n" for number in range(1, 20_001)))
    assert browser.scrollback + browser.rows == [*map(str, range(20_001 - SCROLLBACK - 3, 20_001)), ""]
    assert browser.steps < 4 * SCROLLBACK


@pytest.mark.parametrize(
    ("opening", "endless"),
    [("\x1b]0;", "x"), ("\x1b[", "1;"), ("e", "\u0301"), ("", "\x1b7"), ("", "\x1b[?47h")],
)
def test_endless_output_does_not_grow_the_emulator(opening, endless):
    browser, piece = Browser(opening), endless * (500 // len(endless))
    browser.write(piece)
    before = weight(browser.emulator)
    browser.write(*[piece] * 10)
    assert weight(browser.emulator) < before + 2000


def weight(root):
    """Bytes of the data that it holds."""
    seen, waiting = {}, [root]
    while waiting:
        if id(each := waiting.pop()) not in seen and not callable(each):
            seen[id(each)] = sys.getsizeof(each)
            waiting += gc.get_referents(each)
        elif isinstance(each, MethodType):
            waiting.append(each.__self__)
    return sum(seen.values())


COMMANDS = st.builds(
    "\x1b[{}{}{}".format,
    st.sampled_from(["", "", "?", ">"]),
    st.lists(st.sampled_from(["", "1", "2", "4", "7", "38", "1049", "4:3", "9" * 30]), max_size=4).map(
        ";".join
    ),
    st.sampled_from("@ABCDEFGHJKLMPSTXZ`abdefghlmnrsu"),
)
PIECES = st.sampled_from([*"\x1b\r\n\b\t78DMc[](0日\u0301\u202e\x9b²", "text"]) | COMMANDS
SIZES = st.tuples(st.integers(1, 6), st.integers(2, 12))


@given(st.lists(PIECES | SIZES | st.binary(max_size=4), max_size=40))
def test_any_output_gives_only_printable_text_and_the_changes_add_up_to_the_screen(steps):
    browser, afresh = Browser(), Emulator(4, 10)
    for step in steps:
        if isinstance(step, tuple):
            browser.emulator.resize(*step)
            afresh.resize(*step)
        else:
            browser.write(step)
            list(afresh.steps(step.encode() if isinstance(step, str) else step))
    browser.write()
    whole = json.loads(afresh.picture())["rows"]
    assert whole == {str(y): browser.runs[y] for y in range(len(browser.rows))}
    assert all(printable(row) == row for row in browser.rows + browser.scrollback)
