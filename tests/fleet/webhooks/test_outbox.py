"""Webhooks and their deliveries in the database. No sender runs, so nothing is ever sent to these URLs."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import ValidationError

from taskcell.core.errors import BadInput, Conflict, NotFound
from taskcell.fleet.access.projects import Projects
from taskcell.fleet.access.views import ProjectSettings
from taskcell.fleet.webhooks.events import announce_finished
from taskcell.fleet.webhooks.outbox import KEPT, LONGEST_WAIT, Outbox, collect
from taskcell.fleet.webhooks.targets import MAX_WEBHOOKS
from taskcell.fleet.webhooks.views import WebhookRequest
from tests.support.records import execute, files_holding

URL = "https://receiver.invalid/hook"


@pytest.mark.parametrize(
    "url",
    [
        *("", "receiver.invalid", "ftp://receiver.invalid", "https://", "https:///path", "https://[::1"),
        *("https://a.invalid:0", "https://a.invalid:99999", "https://a..invalid", "https://é.invalid"),
        *("https://a.invalid/a b", "https://a.invalid/\r\nX: y", "https://a.invalid/\x00"),
        *("https://me:hunter2@a.invalid/", "https://a.invalid/" + "x" * 2000),
    ],
    ids=lambda url: ascii(url[:32]),
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(ValidationError) as refusal:
        WebhookRequest(url=url)
    assert ".invalid" not in str(refusal.value)


def test_the_secret_is_not_in_the_database(project):
    webhook, folder = project.register(URL), Path(project.engine.url.database).parent
    assert files_holding(folder, webhook.id.encode())
    assert files_holding(folder, webhook.secret.removeprefix("whsec_").encode()) == []


def test_an_event_is_kept_exactly_if_its_transaction_commits_and_only_once(any_project):
    project = any_project
    webhook, ending = project.register(URL), project.ending()
    with project.engine.connect() as connection:
        announce_finished(connection, *ending, False)
        connection.rollback()
    assert project.deliveries(webhook) == ()
    project.finish(ending)
    project.finish(ending)
    assert len(project.deliveries(webhook)) == 1


def test_a_project_hears_and_sees_nothing_of_another(project):
    Projects(project.engine).put("other", ProjectSettings())
    ours, theirs = project.register(URL), project.register(URL, project="other")
    project.finish()
    assert (len(project.deliveries(ours)), len(project.deliveries(theirs))) == (1, 0)
    assert [each.id for each in project.webhooks.page("other", None, 9).webhooks] == [theirs.id]
    with pytest.raises(NotFound):
        project.webhooks.delete(replace(project.admin, scopes=("read",)), theirs.id)
    with pytest.raises(NotFound, match="no project"):
        project.register(URL, project="misspelt")


def test_paging_goes_on_although_each_page_is_deleted(any_project):
    project, seen, cursor = any_project, [], None
    made = [project.register(URL).id for _ in range(5)]
    project.finish()
    for _ in range(3):
        page = project.webhooks.page("default", cursor, 2)
        seen += [project.webhooks.delete(project.admin, each.id).id for each in page.webhooks]
        cursor = page.next
    assert (seen, cursor) == (made[::-1], None)
    assert execute(project.engine, "SELECT id FROM webhook_delivery") == []
    with pytest.raises(BadInput, match="cursor"):
        project.webhooks.page("default", "nan-\x00", 2)


def test_the_limit_holds_against_requests_at_once(any_project):
    with ThreadPoolExecutor(4) as pool:
        errors = [pool.submit(any_project.register, URL) for _ in range(MAX_WEBHOOKS + 4)]
    assert [type(each.exception()) for each in errors if each.exception()] == [Conflict] * 4


def test_deleting_a_webhook_never_fails_a_result(any_project):
    project = any_project
    with ThreadPoolExecutor(2) as pool:
        for _ in range(15):
            webhook = project.register(URL)
            race = (
                pool.submit(project.finish),
                pool.submit(project.webhooks.delete, project.admin, webhook.id),
            )
            assert [each.exception() for each in race] == [None, None]


def test_a_node_that_comes_back_cannot_undo_what_another_did(any_project):
    project, outbox = any_project, Outbox(any_project.engine)
    webhook = project.register(URL)
    project.finish()
    [frozen] = outbox.claim(webhook.id, 4, -1)
    [current] = outbox.claim(webhook.id, 4, 600)
    outbox.release(frozen)
    outbox.settle(frozen, 500, "too late", None)
    assert outbox.claim(webhook.id, 4, 600) == []
    outbox.settle(current, 200, None, None)
    assert [(each.state, each.tries) for each in project.deliveries(webhook)] == [("delivered", 2)]


def test_collecting_forgets_only_what_ended_long_ago(any_project):
    project, webhook = any_project, any_project.register(URL)
    for state, age in [
        *(("delivered", KEPT + 60), ("failed", KEPT + 60), ("delivered", KEPT - 600)),
        *(("pending", KEPT + 60), ("pending", LONGEST_WAIT + 60)),
    ]:
        aged = f"state = '{state}', created = created - {age}, due = due - {age}"
        execute(project.engine, f"UPDATE webhook_delivery SET {aged} WHERE run = '{project.finish().run}'")
    assert collect(project.engine) == 2
    assert [each.state for each in project.deliveries(webhook)] == ["delivered", "pending", "failed"]
