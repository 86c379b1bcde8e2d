import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskcell.core.errors import BadInput
from taskcell.core.text import printable
from taskcell.fleet.search.words import Term, excerpt, parse_query, words_of


def marked(text, query):
    line, marks = excerpt(text, parse_query(query))
    return line, [line[start:end] for start, end in marks]


def test_a_word_has_no_case_accent_or_punctuation():
    assert words_of("src/Page_size.py: Straße, CAFÉ cafe\u0301 ①") == [
        *("src", "page", "size", "py", "strasse", "cafe", "cafe", "1")
    ]
    assert words_of("修复bug") == ["修", "复", "bug"]


def test_only_a_pair_of_quotes_is_syntax():
    assert parse_query('pag a.py "out of" -x "NOT') == (
        Term(("pag",), prefix=True),
        Term(("a", "py"), prefix=False),
        Term(("out", "of"), prefix=False),
        Term(("x",), prefix=False),
        Term(("not",), prefix=True),
    )


@pytest.mark.parametrize(
    ("query", "why"),
    [
        ("*** ()", "no letter or digit"),
        ("a" * 501, "longer than 500"),
        (" ".join("abcdefghijklmnopq"), "16 terms"),
    ],
)
def test_a_query_that_cannot_be_answered_is_refused(query, why):
    with pytest.raises(BadInput, match=why):
        parse_query(query)


def test_a_snippet_is_one_line_around_the_match():
    line, marks = marked(
        "lorem " * 100 + "\x1b]0;IndexError in\npages.py " + "ipsum " * 100, "index pages.py"
    )
    assert marks == ["IndexError", "pages.py"]
    assert (line[:6], line[-1]) == ("…lorem", "…")
    assert "\\x1b]0;IndexError in pages.py" in line


@given(st.text(), st.text())
def test_any_word_of_a_text_is_plain_and_is_marked_in_its_snippet(before, after):
    assert all(word.isalnum() for word in words_of(before + after))
    line, marks = marked(f"{before} needle {after}", "needle")
    assert line == printable(line)
    assert words_of(marks[0])[0].startswith("needle")
