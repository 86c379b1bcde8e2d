"""A page ends at a key, and the next begins after it, so rows that come or go never shift a page."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from taskcell.core.errors import BadInput

_Row = TypeVar("_Row")


def page_of(
    rows: Sequence[_Row], limit: int, key: Callable[[_Row], str]
) -> tuple[Sequence[_Row], str | None]:
    """The page and the next one's cursor, from a query for one row more than `limit`."""
    return rows[:limit], key(rows[limit - 1]) if len(rows) > limit else None


def unknown_cursor() -> BadInput:
    return BadInput("that cursor is not known; pass the `next` of the page before, unchanged")
