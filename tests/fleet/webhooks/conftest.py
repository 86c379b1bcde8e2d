import asyncio
import os

import pytest

from taskcell.core.ids import new_id
from taskcell.core.result import Result
from taskcell.fleet.access.callers import Caller
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.database import migrate, postgres_engine
from taskcell.fleet.views import TaskView
from taskcell.fleet.webhooks.events import announce_finished
from taskcell.fleet.webhooks.targets import Webhooks
from taskcell.fleet.webhooks.views import WebhookRequest
from tests.support.records import SOMEONE, database, execute, new_task
from tests.support.servers import eventually


class Project:
    """The default project, as its admin and its runs act on it."""

    def __init__(self, engine):
        execute(engine, "DELETE FROM webhook")  # the last test's, which no sender may see
        self.engine = engine
        self.vault = Vault(os.urandom(32))
        self.webhooks = Webhooks(engine, self.vault)
        self.admin = Caller(SOMEONE, "default", "the test says so")

    def register(self, url, **fields):
        return self.webhooks.create(self.admin, WebhookRequest(url=url, **fields))

    def ending(self, **changes):
        new, run = new_task(), f"{new_id()}-1"
        fields = {name: getattr(new, name) for name in ("id", "project", "principal", "spec", "base")}
        result = {"outcome": "pr", "base": "0" * 40, "bundle": "/b", "isolation": "x", "enforcement": "full"}
        return (
            TaskView(**fields, state="running", run=run, created=0),
            Result(task=new.id, run=run, **result | changes),
        )

    def finish(self, ending=None):
        task, result = ending or self.ending()
        with self.engine.begin() as connection:
            announce_finished(connection, task, result, False)
        return result

    def deliveries(self, webhook):
        return self.webhooks.deliveries(self.admin, webhook.id, None, 200).deliveries

    async def settled(self, webhook):
        def ended():
            found = self.deliveries(webhook)
            return all(delivery.state != "pending" for delivery in found) and found

        return await asyncio.to_thread(eventually, ended, 60)


@pytest.fixture(scope="session")
def outbox_on_sqlite(tmp_path_factory):
    with database(tmp_path_factory.mktemp("webhooks")) as engine:
        yield engine


@pytest.fixture(scope="session")
def outbox_on_postgres(postgres):
    engine = postgres_engine(postgres.database())
    migrate(engine)
    yield engine
    engine.dispose()


@pytest.fixture
def project(outbox_on_sqlite):
    return Project(outbox_on_sqlite)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.fast)])
def any_project(request):
    return Project(request.getfixturevalue(f"outbox_on_{request.param}"))
