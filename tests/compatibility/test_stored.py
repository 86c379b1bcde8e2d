"""What the first release stored still opens, and means what it did.

Never make the files in `frozen/release-1` again: they stand for those that people have kept. Each `.json` is
what that release read from the file of the same name. Its bundle is in tests/proof/frozen.
"""

import json
import sqlite3
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import pytest
from pydantic_core import to_jsonable_python
from sqlalchemy import inspect

from taskcell.core.documents import read_document
from taskcell.fleet.access.callers import Caller
from taskcell.fleet.access.policies import StoredPolicies
from taskcell.fleet.access.projects import Projects
from taskcell.fleet.access.secrets import Secrets
from taskcell.fleet.access.tokens import Tokens
from taskcell.fleet.access.trust import TrustedKeys
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.access.views import ProjectSettings
from taskcell.fleet.database import migrate, sqlite_engine
from taskcell.fleet.images.names import ImageNames
from taskcell.fleet.nodes.settings import FleetSettings
from taskcell.fleet.operations.listing import Listing, TaskFilter
from taskcell.fleet.records import Records
from taskcell.fleet.scheduling.leases import Leases
from taskcell.fleet.storage.upload_store import UploadStore
from taskcell.fleet.webhooks.targets import Webhooks
from taskcell.fleet.workers.sessions import Sessions
from taskcell.policy.document import Policy
from taskcell.policy.operator import OperatorConfig
from taskcell.proof.expectations import Expectations
from taskcell.run.project.file import ProjectFile
from taskcell_api.cli.project.images import Recipe
from taskcell_api.cli.submitting.task_files import read_task_file
from tests.support.records import HOST, SOMEONE, execute, start

RELEASE = Path(__file__).with_name("frozen") / "release-1"
VAULT = Vault(bytes(32))
TOKEN = "taskcell_made-up-for-the-frozen-database"

READERS = {
    "task": lambda path: read_task_file(path, Namespace()),
    "tasks": lambda path: read_task_file(path, Namespace()).submissions,
    "policy": lambda path: read_document(Policy, path),
    "taskcell": lambda path: read_document(ProjectFile, path),
    "recipe": lambda path: read_document(Recipe, path),
    "config": lambda path: read_document(OperatorConfig, path),
    "fleet": lambda path: read_document(FleetSettings, path),
    "settings": lambda path: read_document(ProjectSettings, path),
    "expect": lambda path: read_document(Expectations, path),
}


def as_far_as(old, new):
    """`new`, without the fields that were added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: as_far_as(old[name], new[name]) for name in old if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


def assert_means_the_same(name, read):
    old = json.loads((RELEASE / f"{name}.json").read_text())
    assert as_far_as(old, to_jsonable_python(read)) == old


@pytest.mark.parametrize("name", READERS)
def test_a_file_means_what_it_did(name):
    assert_means_the_same(name, READERS[name](RELEASE / f"{name}.yaml"))


def test_a_policy_keeps_the_digest_by_which_expect_files_name_it():
    """So a field that is added to `Policy` must be left out of its dump while it has its default."""
    digest = read_document(Policy, RELEASE / "policy.yaml").digest
    assert digest == "2414ad5f8077b55665ca34ea5b2e46c2d6521c7aade03258d8a4212ba6a50195"


@pytest.fixture
def engine(tmp_path):
    with closing(sqlite3.connect(tmp_path / "tasks.db")) as connection:
        connection.executescript((RELEASE / "database.sql").read_text())
    engine = sqlite_engine(tmp_path / "tasks.db")
    before = row_counts(engine)
    migrate(engine)
    assert as_far_as(before, row_counts(engine)) == before
    yield engine
    engine.dispose()


def row_counts(engine):
    counts = {
        name: execute(engine, f'SELECT count(*) FROM "{name}"') for name in inspect(engine).get_table_names()
    }
    return {
        name: count for name, [[count]] in counts.items() if count and not name.startswith("passage_words")
    }


def contents(engine):
    records, webhooks = Records(engine), Webhooks(engine, VAULT)
    tasks = Listing(engine).page("web", None, 9, TaskFilter()).tasks
    [webhook] = webhooks.page("web", None, 9).webhooks
    return {
        "tasks": tasks,
        "policies": [records.policy(task.id) for task in tasks],
        "runs": records.history(*(task.id for task in tasks)),
        "projects": Projects(engine).page(None, 9),
        "stored policies": StoredPolicies(engine).page("web", None, 9),
        "secrets": Secrets(engine, VAULT).page("web", None, 9),
        "uploads": UploadStore(engine, None).recent("web"),
        "images": ImageNames(engine).page("web", None, 9),
        "webhook": webhook,
        "deliveries": webhooks.deliveries(Caller(SOMEONE, "web", "the test says so"), webhook.id, None, 9),
        "keys": TrustedKeys(engine).pem(),
    }


def test_a_database_opens_whole(engine):
    assert_means_the_same("database", contents(engine))


def test_a_databases_token_and_secret_still_work(engine):
    caller = Tokens(engine).authenticate(TOKEN)
    assert (caller.principal.name, caller.project, set(caller.scopes)) == ("ci", "web", {"read", "submit"})
    stored = Secrets(engine, VAULT).open("web", ["SERVICE_TOKEN"])["SERVICE_TOKEN"]
    assert stored.value.get_secret_value() == "made-up-secret"


def test_a_task_that_was_queued_starts_with_its_credentials(engine):
    [run] = Records(engine).runs("queued")
    with Leases(engine, HOST):
        start(engine, run)
        assignment = Sessions(engine, HOST.id).assignment(run)
    credentials = VAULT.decrypt(assignment.task.id, assignment.ciphertext)
    assert credentials["DEEPSEEK_API_KEY"].get_secret_value() == "made-up-key"
