"""Answers a query with tasks, for a list that has filters too and shows what is still running."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Engine, func, or_
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from taskcell.fleet.operations.listing import Listing, TaskFilter, unfinished_in
from taskcell.fleet.search.finding import CATCHING_UP, best_passages, matching, snippet_of
from taskcell.fleet.search.index import catch_up
from taskcell.fleet.search.views import Snippet
from taskcell.fleet.search.words import Term, excerpt, parse_query, words_of
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.tables.runs import RunRow, TaskRow
from taskcell.fleet.tables.search import PassageRow
from taskcell.fleet.views import TaskPage

_PROMPT = 2000  # characters of an unfinished task's prompt that are read, since no index has it yet
_ID = re.compile(r"[0-9a-z]{4,64}")


@dataclass(frozen=True)
class Found:
    page: TaskPage
    snippets: Mapping[str, Snippet] = field(default_factory=dict)  # by task; none for one found by its id
    pending: int = 0  # finished runs that are not in the index yet


def find_tasks(
    engine: Engine,
    bundles: Bundles,
    project: str,
    query: str,
    only: TaskFilter,
    cursor: str | None,
    limit: int,
) -> Found:
    """Blocks. An empty query finds every task that fits the filter."""
    if not (terms := parse_query(query)):
        return Found(Listing(engine).page(project, cursor, limit, only))
    pending = catch_up(engine, bundles, 0 if cursor else CATCHING_UP, project)
    matches, run = [matching(engine, term) for term in terms], aliased(RunRow)
    holds_all = [col(run.id).in_(select(PassageRow.run).where(match)) for match in matches]
    snippets = _in_unfinished(engine, project, terms)
    ways: list[ColumnElement[bool]] = [
        col(TaskRow.id).in_(select(run.task).where(run.project == project, *holds_all)),
        col(TaskRow.id).in_(snippets),
    ]
    if _ID.fullmatch(query.strip()):
        ways.append(col(TaskRow.id).startswith(query.strip()))
    page = Listing(engine).page(project, cursor, limit, only, or_(*ways))

    listed = col(run.task).in_([task.id for task in page.tasks])
    with Session(engine) as db:
        runs = dict(
            db.exec(select(run.task, run.id).where(listed, *holds_all).order_by(col(run.attempt))).all()
        )
        best = best_passages(db, list(runs.values()), matches)
    snippets |= {task: snippet_of(best[last], terms) for task, last in runs.items() if last in best}
    return Found(page, snippets, pending)


def _in_unfinished(engine: Engine, project: str, terms: Sequence[Term]) -> dict[str, Snippet]:
    spec = col(TaskRow.spec)
    asked = func.substr(
        func.coalesce(spec["prompt"].as_string(), spec["command"].as_string(), ""), 1, _PROMPT
    )
    with Session(engine) as db:
        prompts = db.exec(select(TaskRow.id, asked).where(unfinished_in(project))).all()
    snippets = {}
    for task, prompt in prompts:
        if _holds(words_of(prompt), terms):
            text, marks = excerpt(prompt, terms)
            snippets[task] = Snippet(kind="prompt", seq=None, text=text, marks=marks)
    return snippets


def _holds(words: Sequence[str], terms: Sequence[Term]) -> bool:
    return all(
        any(term.starts(words[at : at + len(term.words)]) for at in range(len(words))) for term in terms
    )
