"""What a search answers with. Clients import this, so it needs no database."""

from datetime import datetime
from typing import Literal

from taskcell.core.result import Outcome
from taskcell.core.value import Value

Kind = Literal["prompt", "reason", "report", "path", "message", "tool", "command", "output"]


class Snippet(Value):
    """One line of a run's own text, which may be hostile. Show it as text."""

    kind: Kind
    seq: int | None  # the log's entry that it came from; None for the result and the bundle's other files
    text: str
    marks: tuple[tuple[int, int], ...]  # where each match starts and ends in `text`, in code points


class SearchHit(Value):
    task: str
    run: str
    title: str
    outcome: Outcome
    finished: datetime
    snippet: Snippet


class SearchPage(Value):
    """Newest first. `pending` counts the project's older runs that are not in the index yet."""

    hits: tuple[SearchHit, ...]
    next: str | None = None
    pending: int = 0
