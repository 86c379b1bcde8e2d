"""Keeps the index in step with the bundles. Each function blocks."""

import logging
import time
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, Engine, delete, exists, func, insert, update
from sqlmodel import Session, col, select

from taskcell.core.errors import TaskcellError
from taskcell.core.result import Result
from taskcell.core.task import TaskSpec
from taskcell.fleet.database import OUTAGES
from taskcell.fleet.search.passages import Passages
from taskcell.fleet.search.words import words_of
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.tables.runs import RunRow, TaskRow
from taskcell.fleet.tables.search import IndexedRow, PassageRow
from taskcell.fleet.views import State

_AT_ONCE = 500  # runs

logger = logging.getLogger(__name__)


def index_ended(engine: Engine, run: str, folder: Path) -> None:
    """For the worker that has the bundle at hand. It never raises, since `catch_up` comes later anyway."""
    _try_to_index(engine, run, lambda: folder)


def catch_up(engine: Engine, bundles: Bundles, seconds: float, project: str | None = None) -> int:
    """Indexes the runs that were missed, newest first, for about that long. Returns how many are left."""
    deadline = time.monotonic() + seconds
    missed = [_is_missed(), *([] if project is None else [col(RunRow.project) == project])]
    with Session(engine) as db:
        runs = db.exec(
            select(RunRow.id).where(*missed).order_by(col(RunRow.finished).desc()).limit(_AT_ONCE)
        ).all()
    if not runs:
        return 0
    for run in takewhile(lambda _: time.monotonic() < deadline, runs):
        _try_to_index(engine, run, partial(bundles.folder, run))
    with Session(engine) as db:
        return db.exec(select(func.count()).select_from(RunRow).where(*missed)).one()


def forget_run(db: Connection, run: str) -> None:
    """In the transaction that notes the removal of its bundle."""
    db.execute(delete(PassageRow).where(col(PassageRow.run) == run))
    db.execute(delete(IndexedRow).where(col(IndexedRow.run) == run))


def _is_missed() -> ColumnElement[bool]:
    is_indexed = exists().where(col(IndexedRow.run) == col(RunRow.id))
    return (col(RunRow.state) == State.FINISHED) & col(RunRow.removal).is_(None) & ~is_indexed


def _try_to_index(engine: Engine, run: str, folder: Callable[[], Path]) -> None:
    """No one run may fail a task or a search, or keep the others out."""
    try:
        _index(engine, run, folder)
    except Exception as error:
        logger.warning("could not index run %s yet: %s", run, type(error).__name__)


def _index(engine: Engine, run: str, folder: Callable[[], Path]) -> None:
    query = select(TaskRow.spec, RunRow.result).join(RunRow, col(RunRow.task) == TaskRow.id)
    with Session(engine) as db:
        if (found := db.exec(query.where(RunRow.id == run, _is_missed())).first()) is None:
            return
    passages = Passages(TaskSpec.model_validate(found[0]), Result.model_validate(found[1]))
    try:
        passages.read(folder())
    except OUTAGES:
        raise
    except (TaskcellError, ValueError, RecursionError) as error:  # another try would meet the same
        logger.warning("only part of run %s can be searched: %s", run, type(error).__name__)
    rows = [
        {
            "run": run,
            "kind": each.kind,
            "seq": each.seq,
            "text": each.text,
            "words": _words(engine, each.text),
        }
        for each in passages.found
    ]
    kept = update(RunRow).where(col(RunRow.id) == run, col(RunRow.removal).is_(None))
    with engine.begin() as connection:
        # The run's row stays locked, so neither gc nor another node can come between.
        if connection.execute(kept.values(task=RunRow.task)).rowcount == 0:
            return
        if connection.execute(select(IndexedRow.run).where(IndexedRow.run == run)).first() is None:
            connection.execute(insert(IndexedRow).values(run=run))
            connection.execute(insert(PassageRow), rows)


def _words(engine: Engine, text: str) -> str:
    if engine.dialect.name == "sqlite":
        return " ".join(words_of(text))
    return " ".join(f"'{word}':{place}" for place, word in enumerate(words_of(text), 1))
