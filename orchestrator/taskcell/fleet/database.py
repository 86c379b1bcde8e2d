"""Opens SQLite or PostgreSQL, brings its tables up to date, and hides the ways in which the two differ."""

import asyncio
import logging
import os
import socket
import sqlite3
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar
from zlib import crc32

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, ExceptionContext, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DatabaseError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from tenacity import (
    AsyncRetrying,
    before_sleep_log,
    retry_if_exception_type,
    stop_after_delay,
    wait_exponential,
)

from taskcell.core.errors import BadInput, TaskcellError
from taskcell.core.text import one_line
from taskcell.fleet.errors import Unavailable

_T = TypeVar("_T")

OUTAGES = (OperationalError, PoolTimeout, Unavailable)

_PATIENCE = 300.0  # seconds for which a run waits for the database or the bucket
_POOL = 4  # connections that a node keeps open; it opens as many again under load
_LONGEST_PATH = 504  # bytes: SQLite's limit of 512, less its longest suffix
_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")

logger = logging.getLogger(__name__)


def sqlite_engine(path: Path) -> Engine:
    if len(os.fsencode(path.resolve())) > _LONGEST_PATH:
        raise TaskcellError(
            f"SQLite cannot open a path of more than {_LONGEST_PATH} bytes; choose a shorter TASKCELL_HOME"
        )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        # A write takes the lock as its transaction begins, and so waits its turn instead of failing.
        connect_args={"timeout": 30, "isolation_level": "IMMEDIATE"},
        max_overflow=-1,  # a lease is never kept waiting for a connection
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def postgres_engine(url: str, patience: float = 10.0) -> Engine:
    """A node that freezes in a transaction keeps others from its locks for `patience` seconds at most."""
    try:
        address = make_url(url).set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        raise BadInput("the database's URL is malformed; write postgresql://USER@HOST:PORT/NAME") from None
    engine = create_engine(
        address,
        connect_args={"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 30_000},
        pool_size=_POOL,
        max_overflow=_POOL,
        pool_pre_ping=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(f"SET idle_in_transaction_session_timeout = {int(patience * 1000)}")
        connection.commit()

    @event.listens_for(engine, "handle_error")
    def one_kind_of_outage(context: ExceptionContext) -> Exception | None:
        if context.is_disconnect and not context.is_pre_ping:
            return OperationalError(None, None, context.original_exception, connection_invalidated=True)
        return None

    return engine


def now(db: Connection) -> float:
    """By the one clock that all nodes share."""
    if db.dialect.name == "sqlite":
        return time.time()
    return float(db.execute(text("SELECT extract(epoch FROM clock_timestamp())")).scalar_one())


def own_address(engine: Engine) -> str:
    """This machine's address on its way to the database, where its peers most likely reach it too."""
    with engine.connect() as db:
        pgconn = db.connection.dbapi_connection.pgconn  # type: ignore[union-attr]
        with socket.socket(fileno=os.dup(pgconn.socket)) as connected:
            return "127.0.0.1" if connected.family == socket.AF_UNIX else str(connected.getsockname()[0])


def take_turn(db: Connection, purpose: str) -> None:
    """Wait until no other transaction has done this for the same purpose. Call it first."""
    if db.dialect.name == "sqlite":
        db.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        db.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": crc32(f"taskcell {purpose}".encode())})


async def persist(call: Callable[[], _T]) -> _T:
    """In a thread, until the database and the bucket take it: giving up would leave a task unfinished."""
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(OUTAGES),
        wait=wait_exponential(multiplier=0.1, max=3),
        before_sleep=before_sleep_log(logger, logging.WARNING),
    )
    return await retrying(asyncio.to_thread, call)


async def patiently(step: Callable[[], Awaitable[_T]]) -> _T:
    """Through a short outage, for a run that cannot go on without it."""

    async def once() -> _T:
        return await step()

    retrying = AsyncRetrying(
        retry=retry_if_exception_type(OUTAGES),
        wait=wait_exponential(multiplier=0.1, max=1),
        stop=stop_after_delay(_PATIENCE),
        reraise=True,
    )
    return await retrying(once)


def migrate(engine: Engine) -> None:
    """All or nothing, and by one node at a time."""
    local = engine.dialect.name == "sqlite"
    name = engine.url.database if local else f"the database {engine.url.database} on {engine.url.host}"
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        with engine.begin() as connection:
            take_turn(connection, "migration")  # without which SQLite's driver commits each CREATE by itself
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except CommandError:
        advice = "upgrade, or use another TASKCELL_HOME" if local else "upgrade this node"
        raise TaskcellError(f"{name} was written by a newer taskcell; {advice}") from None
    except DatabaseError as error:
        advice = (
            "repair it, or move its folder away" if local else "check that it runs, its URL and its login"
        )
        raise TaskcellError(f"cannot use {name}: {one_line(str(error.orig), 300)}; {advice}") from None


def forget_deleted_rows(engine: Engine) -> None:
    """SQLite's write-ahead log keeps old versions of pages until it is emptied."""
    if engine.dialect.name == "sqlite":
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
