"""A task's attempts and its deciding run, and batches, through real rounds on both databases."""

from dataclasses import replace

import pytest
from sqlalchemy.exc import IntegrityError

from taskcell.core.errors import BadInput
from taskcell.core.home import Home
from taskcell.core.result import Outcome
from taskcell.core.task import TaskSpec
from taskcell.fleet.errors import QueueFull
from taskcell.fleet.operations.admission import require_room
from taskcell.fleet.operations.listing import Listing
from taskcell.fleet.scheduling.leases import Leases
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.storage.collector import Collector
from taskcell.fleet.storage.objects import FolderObjects
from taskcell.fleet.workers.sessions import Duty, Sessions
from tests.support.records import HOST, SOMEONE, execute, new_task, placed, result_of

TWO = TaskSpec(repo="/repo", prompt="fix it", check="true", attempts=2)


@pytest.fixture
def engine(either_engine):
    with Leases(either_engine, replace(HOST, max_runs=1), term=600):
        yield either_engine


@pytest.fixture
def ours(engine):
    return Sessions(engine, HOST.id, attempts=2)


def carry_out(engine, ours, *ending):
    """The one run that a round places, and its slot."""
    [run] = placed(engine)
    assert ours.take(run) is Duty.RUN
    slot = ours.assignment(run).slot
    assert ours.finish(result_of(run, *ending))
    return run, slot


def test_attempts_take_turns_in_room_for_one_and_only_the_deciding_run_may_deliver(engine, records, ours):
    task = records.add(new_task(id="t", spec=TWO, ciphertext=b"keys"))
    later = records.add(new_task())
    assert (task.run, task.state, placed(engine)) == ("t-3", "queued", {"t-1": HOST.id})

    ours.take("t-1")
    assert (records.find("default", "t").state, ours.claim_delivery("t-1")) == ("running", False)
    ours.finish(result_of("t-1"))
    assert carry_out(engine, ours) == ("t-2", 2)
    assert records.find("default", "t").result is None

    assert placed(engine) == {"t-3": HOST.id}
    assert (ours.assignment("t-3").ciphertext, ours.claim_delivery("t-3")) == (b"keys", True)
    ours.finish(result_of("t-3"))
    assert (records.find("default", "t").state, ours.assignment("t-3").ciphertext) == ("finished", None)
    assert list(placed(engine)) == [later.run]


def test_a_lost_attempt_is_retried_in_its_slot_and_a_loss_that_is_passed_on_is_not(engine, records, ours):
    records.add(new_task(id="t", spec=TWO))
    ran = [carry_out(engine, ours, Outcome.NEEDS_REVIEW, "host_lost") for _ in range(5)]
    assert ran == [("t-1", 1), ("t-2", 2), ("t-4", 1), ("t-5", 2), ("t-3", None)]
    assert (placed(engine), records.find("default", "t").state) == ({}, "finished")


def test_a_lost_deciding_run_is_retried_without_the_attempts(engine, records, ours):
    records.add(new_task(id="t", spec=TWO))
    carry_out(engine, ours), carry_out(engine, ours)
    assert carry_out(engine, ours, Outcome.NEEDS_REVIEW, "host_lost") == ("t-3", None)
    assert carry_out(engine, ours) == ("t-4", None)
    assert records.find("default", "t").result.run == "t-4"


def test_cancelling_reaches_every_attempt_and_the_deciding_run_still_ends_last(engine, records, ours):
    records.add(new_task(id="t", spec=TWO))
    placed(engine)
    ours.take("t-1")
    assert sorted(records.note_cancel("t", SOMEONE)) == ["t-1", "t-2", "t-3"]
    assert carry_out(engine, ours) == ("t-2", 2)
    assert placed(engine) == {}
    ours.finish(result_of("t-1"))
    assert carry_out(engine, ours) == ("t-3", None)


def test_gc_spares_an_attempts_bundle_until_the_task_is_decided(engine, records, ours, tmp_path):
    home = Home(tmp_path / "home", tmp_path / "cache")
    collector = Collector(home, engine, FolderObjects(tmp_path / "objects"), None, Bundles(home))
    records.add(new_task(id="t", spec=TWO))
    removable = []
    for _ in range(3):
        carry_out(engine, ours)
        removable.append([each.name for each in collector.collect("a test", 0, dry_run=True).removed])
    assert removable == [[], [], ["t-1", "t-2", "t-3"]]


def test_each_attempt_counts_against_the_queue_and_none_is_made_without_a_check(engine, records):
    execute(engine, "UPDATE project SET max_queued = 3")
    records.add(new_task(spec=TWO))
    require_room(engine, new_task())
    with pytest.raises(QueueFull, match="no room for 2 more"):
        require_room(engine, new_task(), new_task())
    with pytest.raises(BadInput, match="makes 4 runs"):
        require_room(engine, new_task(spec=TWO), new_task(spec=TWO))
    with pytest.raises(BadInput, match="give --check"):
        require_room(engine, new_task(spec=TWO.model_copy(update={"check": ()})))


def test_a_batch_is_recorded_whole_or_not_at_all_and_starts_in_its_order(engine, records, ours):
    with pytest.raises(IntegrityError):
        records.add_all([new_task(), new_task(idempotency_key="k"), new_task(idempotency_key="k")])
    assert Listing(engine).page("default", None, 9).tasks == ()
    records.add_all([new_task(id=name) for name in "cab"])
    assert [carry_out(engine, ours)[0] for _ in range(3)] == ["c-1", "a-1", "b-1"]
    assert records.history("a", "b", project="another") == ()
