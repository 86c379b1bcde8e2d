import importlib
import pkgutil

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect
from sqlmodel import SQLModel

from taskcell.core.errors import TaskcellError
from taskcell.fleet import tables
from taskcell.fleet.database import migrate, sqlite_engine
from tests.support.records import execute, new_task


def test_the_migrations_make_exactly_the_declared_tables(either_engine):
    for module in pkgutil.iter_modules(tables.__path__):
        importlib.import_module(f"{tables.__name__}.{module.name}")

    def is_declared(name, *_):
        """Each database has a full-text index of its own kind."""
        return not str(name).startswith("passage_words")

    with either_engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"include_name": is_declared})
        assert compare_metadata(context, SQLModel.metadata) == []


def test_migrating_again_keeps_the_tasks(engine, records):
    task = records.add(new_task())
    migrate(engine)
    assert records.find("default", task.id) == task


def test_a_migration_that_fails_midway_leaves_nothing_behind(tmp_path):
    engine = sqlite_engine(tmp_path / "tasks.db")
    execute(engine, "CREATE TABLE session (id)")
    with pytest.raises(TaskcellError, match="already exists"):
        migrate(engine)
    assert inspect(engine).get_table_names() == ["session"]


def test_a_newer_versions_database_is_refused(engine):
    execute(engine, "UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(TaskcellError, match="newer taskcell"):
        migrate(engine)


def test_a_path_too_long_for_sqlite_is_refused_with_the_limit(tmp_path):
    with pytest.raises(TaskcellError, match="504 bytes"):
        sqlite_engine(tmp_path.joinpath(*["d" * 100] * 5, "tasks.db"))
