"""On both databases, with bundles from the real writer."""

import pytest

from taskcell.core.ids import task_of
from taskcell.core.reasons import ReasonCode
from taskcell.core.result import Outcome
from taskcell.core.task import TaskSpec
from taskcell.fleet.operations.listing import EVERY_TASK, TaskFilter
from taskcell.fleet.records import Records
from taskcell.fleet.scheduling.leases import Leases
from taskcell.fleet.search.by_task import find_tasks
from tests.fleet.search.test_finding import Project
from tests.support.records import HOST, new_task


@pytest.fixture
def project(either_engine, tmp_path):
    with Leases(either_engine, HOST, term=60):
        yield Project(either_engine, tmp_path)


def test_words_find_finished_and_unfinished_tasks_in_one_filtered_and_paged_list(project):
    def found(query, only=EVERY_TASK, cursor=None, limit=9):
        answer = find_tasks(project.engine, project.bundles, "default", query, only, cursor, limit)
        snippets = [answer.snippets.get(task.id) for task in answer.page.tasks]
        marked = [each and each.text[slice(*each.marks[0])] for each in snippets]
        return list(zip([task.id for task in answer.page.tasks], marked, strict=True))

    def queued(name, **spec):
        return Records(project.engine).add(new_task(project=name, spec=TaskSpec(repo="/r", **spec))).id

    failed = task_of(project.ran("Mend it", ReasonCode.CHECKS_FAILED, text="the cafe is shut"))
    proven = task_of(project.ran("Open the cafe"))
    theirs = task_of(project.ran("Open the cafe", project="another"))
    waiting = queued("default", prompt="Paint the Café red")
    command = queued("default", command="make paint")
    queued("another", prompt="Paint the Café red")

    assert found("cafe") == [(waiting, "Café"), (proven, "cafe"), (failed, "cafe")]
    assert found("cafe", cursor=waiting, limit=1) == [(proven, "cafe")]
    assert found("cafe", TaskFilter(outcome=Outcome.NEEDS_REVIEW)) == [(failed, "cafe")]
    assert found("pain") == [(command, "paint"), (waiting, "Paint")]
    assert found("cafe red") == [(waiting, "Café")]
    assert found('"red cafe"') == []
    assert [task for task, _ in found(proven)] == [proven]
    assert found(theirs) == []
