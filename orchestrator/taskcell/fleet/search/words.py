"""Words, queries and snippets. No I/O."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from taskcell.core.errors import BadInput
from taskcell.core.text import printable

MAX_QUERY = 500  # characters
MAX_TERMS = 16

_LONGEST = 64  # characters of a word that count, which is a whole SHA-256
_SHORTEST_PREFIX = 3
_BEFORE, _SNIPPET = 50, 200  # characters
# Thai, kana and Han are written without spaces, so each sign is a word, and a run of them is a phrase.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0300-\u036f])+")
_TERM = re.compile(r'"([^"]*)"|(\S+)')

Span = tuple[int, int]


@dataclass(frozen=True)
class Term:
    """Words that stand next to each other. With `prefix`, the last one may go on."""

    words: tuple[str, ...]
    prefix: bool

    def starts(self, words: Sequence[str]) -> bool:
        *whole, last = self.words
        if len(words) != len(self.words) or list(words[:-1]) != whole:
            return False
        return words[-1].startswith(last) if self.prefix else words[-1] == last


def words_of(text: str) -> list[str]:
    """Each holds only letters and digits, so it needs no escaping in either database's syntax."""
    return [word for word, _ in _scan(text)]


def parse_query(query: str) -> tuple[Term, ...]:
    """Empty only if the query is."""
    if len(query) > MAX_QUERY:
        raise BadInput(f"the query is longer than {MAX_QUERY} characters; give a few telling words")
    terms: dict[Term, None] = {}
    for quoted, bare in _TERM.findall(query):
        if words := tuple(words_of(quoted or bare)):
            terms[Term(words, prefix=bool(bare) and len(words[-1]) >= _SHORTEST_PREFIX)] = None
    if query.strip() and not terms:
        raise BadInput("the query has no letter or digit, and only those are indexed; add a word")
    if len(terms) > MAX_TERMS:
        raise BadInput(f'the query has more than {MAX_TERMS} terms; drop some, or put a phrase in "quotes"')
    return tuple(terms)


def excerpt(text: str, terms: Sequence[Term]) -> tuple[str, tuple[Span, ...]]:
    """A line from around the first match, and the matches in it."""
    line = " ".join(text.split())
    spans = _matches(line, terms)
    first = spans[0][0] if spans else 0
    start = 0 if first <= _BEFORE else line.find(" ", first - _BEFORE, first) + 1 or first - _BEFORE
    end = min(start + _SNIPPET, len(line))
    shown, marks, done = "…" * (start > 0), [], start
    for left, right in spans:
        if done <= left < end:
            shown += printable(line[done:left])
            done = min(right, end)
            marked = printable(line[left:done])
            marks.append((len(shown), len(shown) + len(marked)))
            shown += marked
    return shown + printable(line[done:end]) + "…" * (end < len(line)), tuple(marks)


def _matches(text: str, terms: Sequence[Term]) -> list[Span]:
    found = list(_scan(text))
    words = [word for word, _ in found]
    return sorted(
        (found[at][1][0], found[at + len(term.words) - 1][1][1])
        for term in terms
        for at in range(len(words))
        if term.starts(words[at : at + len(term.words)])
    )


def _scan(text: str) -> Iterator[tuple[str, Span]]:
    for match in _WORD.finditer(text):
        if word := _fold(match[0])[:_LONGEST]:
            yield word, match.span()


def _fold(word: str) -> str:
    """Without case or accents."""
    if word.isascii():
        return word.lower()
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word).casefold()))
