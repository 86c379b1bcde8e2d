"""Which kinds of VM the pool wants, and how long it leaves a failing one alone."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from taskcell.vm.driver import VmSize
from taskcell.vm.launcher import LaunchRequest
from taskcell.vm.pool.demand import Demand, Kind
from taskcell_images import RootImage

REQUEST = LaunchRequest("run-1", VmSize(1, 1), 1, RootImage(Path("default"), "digest", {}))
BARE, WARM, LARGE = (
    Kind.of(replace(REQUEST, **changes))
    for changes in ({}, {"warmup": SimpleNamespace(key="dsh")}, {"size": VmSize(1, 2)})
)


def after(places, *launches):
    demand = Demand(places)
    for kind in launches:
        demand.note(kind)
    return demand


def test_a_kind_is_all_that_a_started_vm_cannot_change_and_nothing_of_the_run():
    changes = (
        {"size": VmSize(2, 1)},
        {"disk": 2},
        {"root": replace(REQUEST.root, path=Path("another project's copy"))},
        {"warmup": SimpleNamespace(key="another model")},
    )
    assert len({BARE, WARM, LARGE, *(Kind.of(replace(REQUEST, **each)) for each in changes)}) == 7
    of_a_run = Kind.of(replace(REQUEST, id="run-2", services={"model": print}, seed=Path("layer")))
    assert of_a_run == BARE
    assert (of_a_run.request.id, of_a_run.request.services, of_a_run.request.seed) == ("", {}, None)


def test_two_places_keep_a_work_vm_and_a_check_vm_at_every_step_of_a_stream_of_tasks():
    demand = after(2, BARE, WARM)
    for kind in [BARE, BARE, WARM] * 5:
        demand.note(kind)
        assert demand.wanted() == {BARE: 1, WARM: 1}


def test_places_follow_the_launches_in_proportion_and_a_kind_that_is_no_longer_asked_for_loses_its_own():
    demand = after(5, LARGE, *[BARE, BARE, BARE, WARM] * 4)
    assert demand.wanted() == {BARE: 3, WARM: 1, LARGE: 1}
    for _ in range(4):
        demand.note(WARM)
    assert demand.wanted() == {BARE: 3, WARM: 2}


def test_one_place_goes_to_the_commonest_kind_or_else_the_latest():
    assert after(1, BARE, BARE, WARM).wanted() == {BARE: 1}
    assert after(1, BARE, WARM).wanted() == {WARM: 1}


@given(st.integers(0, 8), st.lists(st.sampled_from([BARE, WARM, LARGE])))
def test_every_place_and_no_more_goes_to_a_kind_that_was_launched(places, launches):
    wanted = after(places, *launches).wanted()
    assert wanted.total() == (places if launches else 0)
    assert set(wanted) <= set(launches)


def test_a_failing_kind_waits_ever_longer_until_one_of_it_has_served():
    demand = after(2, BARE, WARM)
    assert [demand.failed(BARE, 1000) for _ in range(11)] == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
    assert demand.due(BARE) == 1300
    assert demand.due(WARM) < 0
    demand.served(BARE)
    assert demand.due(BARE) < 0
    assert demand.failed(BARE, 1000) == 1
