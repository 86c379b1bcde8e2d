"""Requests that are recorded together, and yet each stand or fall alone."""

from taskcell.core.errors import BadInput
from taskcell.core.task import TaskSpec
from taskcell.fleet.access.projects import Projects
from taskcell.fleet.access.views import ProjectSettings
from taskcell.fleet.errors import QueueFull
from taskcell.fleet.operations.admission import Admission
from taskcell.fleet.records import Records
from taskcell.fleet.views import State
from tests.support.records import new_task


def accept(engine, *requests):
    """The ids that each request got, or the kind of its refusal."""
    outcomes = Admission(engine, None).accept_each("default", requests)
    return [type(each) if isinstance(each, Exception) else [view.id for view in each] for each in outcomes]


def queued(engine):
    return Records(engine).runs(State.QUEUED)


def test_each_request_gets_its_own_tasks_and_they_queue_in_order(either_engine):
    c, b, a = (new_task(id=name, ciphertext=b"x") for name in "cba")
    assert accept(either_engine, [c, b], [a]) == [["c", "b"], ["a"]]
    assert queued(either_engine) == ["c-1", "b-1", "a-1"]


def test_a_refusal_takes_its_whole_request_and_no_other(engine):
    Projects(engine).put("default", ProjectSettings(max_queued=2))
    unprovable = new_task(spec=TaskSpec(repo="/repo", command="true").model_copy(update={"attempts": 2}))
    requests = [new_task(id="a")], [new_task(), unprovable], [new_task(id="b")], [new_task()]
    assert accept(engine, *requests) == [["a"], BadInput, ["b"], QueueFull]
    assert queued(engine) == ["a-1", "b-1"]


def test_one_key_makes_one_task_even_within_a_batch(either_engine):
    a, b, c, d = (new_task(id=name, idempotency_key=key) for name, key in zip("abcd", "kklk", strict=True))
    assert accept(either_engine, [a], [b], [c]) == [["a"], ["a"], ["c"]]
    assert accept(either_engine, [d]) == [["a"]]
    assert queued(either_engine) == ["a-1", "c-1"]
