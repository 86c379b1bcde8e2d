"""Rounds and sessions together, on both databases: who may start, deliver and finish a run."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import pytest

from taskcell.core.errors import BadInput
from taskcell.core.ids import task_of
from taskcell.core.result import Outcome
from taskcell.core.task import TaskSpec
from taskcell.core.units import GIB
from taskcell.fleet.errors import QueueFull
from taskcell.fleet.operations.admission import require_room
from taskcell.fleet.records import Records
from taskcell.fleet.scheduling.leases import Leases
from taskcell.fleet.workers.sessions import Duty, Sessions
from taskcell.policy.document import Limits, Policy
from tests.support.records import HOST, SOMEONE, execute, files_holding, new_task, placed, result_of, start


@pytest.fixture
def engine(either_engine):
    with Leases(either_engine, replace(HOST, memory=8 * GIB), term=600):
        yield either_engine


@pytest.fixture
def ours(engine):
    return Sessions(engine, HOST.id, attempts=2)


@pytest.fixture
def run(engine):
    run = Records(engine).add(new_task()).run
    start(engine, run)
    return run


@pytest.fixture
def go_silent(engine):
    """Our host's leases run out, and another host is there to take over."""
    with ExitStack() as stack:

        def go_silent():
            execute(engine, "UPDATE session SET lease_expires = 1")
            execute(engine, "UPDATE host SET lease_expires = 1")
            stack.enter_context(Leases(engine, replace(HOST, id="host-b"), term=600))
            return Sessions(engine, "host-b", attempts=2)

        yield go_silent


def lost(run):
    return result_of(run, Outcome.NEEDS_REVIEW, "host_lost")


def test_racing_rounds_overfill_no_host_and_racing_starts_start_a_run_once(engine, records, ours):
    runs = [records.add(new_task()).run for _ in range(5)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: placed(engine), range(6)))
        duties = list(pool.map(ours.take, [runs[0]] * 6))
    assert (sorted(ours.held()), duties.count(Duty.RUN)) == (sorted(runs[:2]), 1)
    assert ours.take(runs[2]) is None


def test_priority_and_a_projects_quota_decide_who_goes_next(engine, records, ours):
    execute(engine, "UPDATE project SET max_runs = 1")
    usual, urgent = records.add(new_task()).run, records.add(new_task(priority=5)).run
    start(engine, urgent)
    assert placed(engine) == {}
    ours.finish(result_of(urgent))
    assert placed(engine) == {usual: HOST.id}


def test_a_silent_hosts_run_goes_to_another_and_it_can_neither_deliver_nor_finish(
    engine, records, ours, run, go_silent
):
    theirs = go_silent()
    assert placed(engine, reap=False) == {}
    assert placed(engine, reap=True) == {run: "host-b"}

    assert (ours.claim_delivery(run), ours.finish(result_of(run)), ours.take(run)) == (False, False, None)
    assert theirs.take(run) is Duty.SEAL
    assert theirs.finish(lost(run))

    [second] = placed(engine)
    assert theirs.take(second) is Duty.RUN
    assert not ours.finish(result_of(run))
    assert theirs.finish(lost(second))
    task = records.find("default", task_of(run))
    assert (task.run, task.state, len(records.history(task.id))) == (second, "finished", 2)


def test_a_claim_to_deliver_passes_to_the_next_host_and_rules_out_a_retry(engine, ours, run, go_silent):
    assert ours.claim_delivery(run)
    theirs = go_silent()
    placed(engine, reap=True)
    assert (theirs.assignment(run).claimed, theirs.claim_delivery(run), ours.claim_delivery(run)) == (
        True,
        True,
        False,
    )
    theirs.finish(lost(run))
    assert placed(engine) == {}


def test_neither_a_cancelled_task_nor_a_sandbox_is_retried(engine, records, ours, run):
    records.note_cancel(run.partition("-")[0], SOMEONE)
    assert ours.cancellations() == {run: SOMEONE}
    sandbox = records.add(new_task(spec=TaskSpec(sandbox={}))).run
    start(engine, sandbox)
    assert (ours.finish(lost(run)), ours.finish(lost(sandbox)), placed(engine)) == (True, True, {})


def test_a_retry_starts_with_the_policy_that_was_last_in_force(engine, ours, run):
    ours.note_policy(run, narrowed := Policy(mode="read-only"))
    ours.finish(lost(run))
    [second] = placed(engine)
    assert ours.assignment(second).policy == narrowed


def test_a_run_that_requires_full_enforcement_waits_while_the_only_such_host_is_drained(engine, records):
    with Leases(engine, replace(HOST, id="full", full=True), term=600):
        execute(engine, "UPDATE host SET draining = true WHERE id = 'full'")
        run = records.add(new_task(policy=Policy(enforcement="full"))).run
        assert placed(engine) == {}
        execute(engine, "UPDATE host SET draining = false")
        assert placed(engine) == {run: "full"}


def test_a_runs_first_result_stands(engine, records, ours, run):
    assert ours.finish(result_of(run, Outcome.PR))
    assert ours.finish(result_of(run, Outcome.NEEDS_REVIEW))
    assert (records.find("default", task_of(run)).result.outcome, ours.take(run)) == (Outcome.PR, None)


def test_credentials_last_through_a_retry_and_are_then_erased(tmp_path, engine, records, ours):
    ciphertext = os.urandom(64)
    task = records.add(new_task(ciphertext=ciphertext))
    start(engine, task.run)
    ours.finish(lost(task.run))
    start(engine, second := f"{task.id}-2")
    assert ours.assignment(second).ciphertext == ciphertext
    ours.finish(result_of(second))
    assert (ours.assignment(second).ciphertext, ours.held(), files_holding(tmp_path, ciphertext)) == (
        None,
        [],
        [],
    )


def test_a_task_that_could_never_start_is_refused_with_what_it_needs(engine, records):
    retried = TaskSpec(repo="/repo", prompt="fix it", check="true")
    large = Policy(limits=Limits(memory=4 * GIB))
    require_room(engine, new_task(policy=large))
    with pytest.raises(BadInput, match=r"8\.2.*no host of the fleet is that large.*--retries 0"):
        require_room(engine, new_task(policy=large, spec=retried))
    execute(engine, "UPDATE project SET max_cpus = 3, max_queued = 1")
    with pytest.raises(BadInput, match="over the quota of project default"):
        require_room(engine, new_task(spec=retried))
    records.add(new_task())
    with pytest.raises(QueueFull):
        require_room(engine, new_task())
