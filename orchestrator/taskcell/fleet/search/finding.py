"""Answers a query: the runs that have each of its terms somewhere."""

from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Engine, case, cast, column, func, literal, or_, table, tuple_
from sqlalchemy.dialects.postgresql import TSQUERY
from sqlmodel import Session, col, select

from taskcell.core.result import Outcome
from taskcell.core.task import TaskSpec
from taskcell.core.text import one_line
from taskcell.fleet.access.paging import page_of, unknown_cursor
from taskcell.fleet.search.index import catch_up
from taskcell.fleet.search.views import SearchHit, SearchPage, Snippet
from taskcell.fleet.search.words import Term, excerpt, parse_query
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.tables.runs import RunRow, TaskRow
from taskcell.fleet.tables.search import PassageRow

CATCHING_UP = 2.0  # seconds that a first page may spend on runs that are not indexed yet
_FTS = table("passage_words", column("rowid"), column("words"))


def search(
    engine: Engine, bundles: Bundles, project: str, query: str, cursor: str | None, limit: int
) -> SearchPage:
    """Blocks. The cursor is the last run of the page before."""
    if not (terms := parse_query(query)):
        return SearchPage(hits=())
    pending = catch_up(engine, bundles, 0 if cursor else CATCHING_UP, project)
    matches = [matching(engine, term) for term in terms]
    runs = (
        select(RunRow, TaskRow.spec)
        .join(TaskRow, col(RunRow.task) == TaskRow.id)
        .where(RunRow.project == project)
        .where(*(col(RunRow.id).in_(select(PassageRow.run).where(match)) for match in matches))
        .order_by(col(RunRow.finished).desc(), col(RunRow.id).desc())
    )
    with Session(engine) as db:
        if cursor is not None:
            last = db.get(RunRow, cursor)
            if last is None or last.project != project or last.finished is None:
                raise unknown_cursor()
            runs = runs.where(tuple_(col(RunRow.finished), col(RunRow.id)) < (last.finished, last.id))
        found, following = page_of(db.exec(runs.limit(limit + 1)).all(), limit, lambda row: row[0].id)
        best = best_passages(db, [run.id for run, _ in found], matches)
    hits = (
        _hit(run, TaskSpec.model_validate(spec), best[run.id], terms) for run, spec in found if run.id in best
    )
    return SearchPage(hits=tuple(hits), next=following, pending=pending)


def matching(engine: Engine, term: Term) -> ColumnElement[bool]:
    if engine.dialect.name == "sqlite":
        phrase = f'"{" ".join(term.words)}"' + " *" * term.prefix
        return col(PassageRow.id).in_(select(_FTS.c.rowid).where(_FTS.c.words.op("MATCH")(phrase)))
    phrase = " <-> ".join(f"'{word}'" for word in term.words) + ":*" * term.prefix
    return col(PassageRow.words).bool_op("@@")(cast(literal(phrase), TSQUERY))


def best_passages(
    db: Session, runs: Sequence[str], matches: Sequence[ColumnElement[bool]]
) -> dict[str, PassageRow]:
    """Of each run, the first with the most terms. A run that gc has just taken has none."""
    terms = sum((case((match, 1), else_=0) for match in matches), literal(0))
    place = func.row_number().over(partition_by=PassageRow.run, order_by=(terms.desc(), col(PassageRow.id)))
    ranked = (
        select(PassageRow.id, place.label("place"))
        .where(col(PassageRow.run).in_(runs), or_(*matches))
        .correlate(None)
        .subquery()
    )
    firsts = select(PassageRow).join(ranked, ranked.c.id == PassageRow.id).where(ranked.c.place == 1)
    return {passage.run: passage for passage in db.exec(firsts)}


def _hit(run: RunRow, spec: TaskSpec, passage: PassageRow, terms: Sequence[Term]) -> SearchHit:
    return SearchHit(
        task=run.task,
        run=run.id,
        title=one_line(spec.title),
        outcome=Outcome(str(run.outcome)),
        finished=datetime.fromtimestamp(run.finished or 0, UTC),
        snippet=snippet_of(passage, terms),
    )


def snippet_of(passage: PassageRow, terms: Sequence[Term]) -> Snippet:
    text, marks = excerpt(passage.text, terms)
    return Snippet.model_validate({"kind": passage.kind, "seq": passage.seq, "text": text, "marks": marks})
