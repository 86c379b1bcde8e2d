"""On both databases."""

import secrets

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations

from taskcell.core.acceptance import Acceptance
from taskcell.core.errors import BadInput
from taskcell.core.lineage import Ancestor, Lineage
from taskcell.core.principal import Principal
from taskcell.core.result import Outcome
from taskcell.core.task import Base, TaskSpec
from taskcell.fleet.migrations.versions import task_filters
from taskcell.fleet.operations.listing import Listing, Recent, TaskFilter
from taskcell.fleet.scheduling.leases import Leases
from taskcell.fleet.views import Accepted, State
from taskcell.fleet.workers.sessions import Sessions
from tests.support.records import HOST, SOMEONE, execute, new_task, result_of, start

ADA = Principal(name="ada", kind="person")


@pytest.fixture
def engine(either_engine):
    with Leases(either_engine, HOST, term=60):
        yield either_engine


def listed(engine, **only):
    return [task.id for task in Listing(engine).page("default", None, 50, TaskFilter(**only)).tasks]


def end(engine, task, outcome):
    start(engine, task.run)
    Sessions(engine, HOST.id).finish(result_of(task.run, outcome))


def after(task, kind):
    parent = Ancestor(kind=kind, task=task, run=f"{task}-1", seal_sha256="0", turn=1)
    return Base(repository="/repo", commit="0" * 40, lineage=Lineage(parent=parent))


def test_pages_give_each_of_a_projects_tasks_once_while_new_ones_arrive(engine, records):
    listing, theirs = Listing(engine), records.add(new_task(project="theirs"))
    added = [records.add(new_task()).id for _ in range(6)]
    first = listing.page("default", None, 3)
    records.add(new_task())
    second = listing.page("default", first.next, 3)
    assert [task.id for task in first.tasks + second.tasks] == added[::-1]
    assert second.next is None
    assert listing.recent("empty") == Recent()
    with pytest.raises(BadInput, match="cursor"):
        listing.page("default", theirs.id, 10)


def test_a_task_must_fit_every_filter(engine, records):
    long = "/" + secrets.token_hex(2000)
    end(engine, records.add(new_task(id="proven", principal=ADA)), Outcome.PR)
    end(engine, records.add(new_task(id="doubted")), Outcome.NEEDS_REVIEW)
    start(engine, records.add(new_task(id="alone", base=Base(repository=long, commit="0"))).run)
    records.add(new_task(id="several", spec=TaskSpec(repo="/repo", command="true", attempts=2)))
    start(engine, "several-1")
    records.add(new_task(id="waiting", principal=ADA))

    assert listed(engine, state=State.QUEUED) == ["waiting"]
    assert listed(engine, state=State.RUNNING) == ["several", "alone"]
    assert listed(engine, state=State.FINISHED) == ["doubted", "proven"]
    assert listed(engine, outcome=Outcome.PR) == ["proven"]
    assert listed(engine, repository=long) == ["alone"]
    assert listed(engine, repository="/rep%") == []
    assert listed(engine, submitter="ada") == ["waiting", "proven"]
    assert listed(engine, submitter="ada", repository="/repo", state=State.FINISHED) == ["proven"]
    assert Listing(engine).recent("default").submitters == ("ada", "someone")


def test_a_task_is_unsettled_until_someone_delivers_cancels_or_continues_it(engine, records):
    for name in ("left", "undelivered", "delivered", "resumed", "forked", "replayed"):
        end(engine, records.add(new_task(id=name)), Outcome.NEEDS_REVIEW)
    end(engine, records.add(new_task(id="proven")), Outcome.PR)
    start(engine, records.add(new_task(id="cancelled")).run)
    records.note_cancel("cancelled", SOMEONE)
    Sessions(engine, HOST.id).finish(result_of("cancelled-1", Outcome.NEEDS_REVIEW))
    for parent, kind in (("resumed", "resume"), ("forked", "fork"), ("replayed", "replay")):
        records.add(new_task(base=after(parent, kind)))
    decided = dict.fromkeys(
        ("run", "project", "repository", "base", "commit", "bundle_sha256", "evidence"), "x"
    )
    decided |= {"reasons": (), "principal": ADA, "time": 0}
    for name, branch in (("undelivered", None), ("delivered", "taskcell/delivered")):
        acceptance = Acceptance(task=name, **decided | {"run": f"{name}-1"})
        records.accept(acceptance, b"envelope")
        records.note_delivered(Accepted(acceptance=acceptance, branch=branch))

    assert listed(engine, unsettled=True) == ["replayed", "undelivered", "left"]


def test_tasks_from_before_the_filters_are_found_by_them(engine, records):
    end(engine, records.add(new_task(id="parent", principal=ADA)), Outcome.NEEDS_REVIEW)
    end(
        engine,
        records.add(new_task(id="other", base=Base(repository="/b", commit="0"))),
        Outcome.NEEDS_REVIEW,
    )
    records.add(new_task(base=after("parent", "resume")))
    records.add(new_task(base=after("other", "replay")))
    for index in ("task_by_repository", "task_by_submitter", "ix_task_follows"):
        execute(engine, f"DROP INDEX {index}")
    for column in ("repository", "submitter", "follows"):
        execute(engine, f"ALTER TABLE task DROP COLUMN {column}")

    with engine.begin() as connection, Operations.context(MigrationContext.configure(connection)):
        task_filters.upgrade()

    assert listed(engine, submitter="ada", repository="/repo") == ["parent"]
    assert listed(engine, unsettled=True) == ["other"]
