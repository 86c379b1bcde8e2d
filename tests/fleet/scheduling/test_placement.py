from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from taskcell.fleet.scheduling.placement import Line, Offer, Room, Use, Waiting, assign_chores, place

SMALL, LARGE = Use(1, 1, 1, 1), Use(1, 4, 4, 4)


def placed(lines, *offers):
    return [(waiting.run, host) for waiting, host in place(lines, offers)]


def line(prefix, count, **settings):
    return Line([Waiting(f"{prefix}{number}", SMALL) for number in range(count)], **settings)


uses = st.builds(Use, st.just(1), *[st.integers(1, 6)] * 3)
rooms = st.builds(Room, *[st.none() | st.integers(1, 12)] * 4)


@given(st.lists(st.tuples(st.lists(uses, max_size=8), rooms), max_size=3), st.lists(rooms, max_size=3))
def test_no_host_and_no_project_gets_more_than_its_room(projects, hosts):
    lines = {
        str(project): Line(
            [Waiting(f"{project}.{number}", need) for number, need in enumerate(needs)], quota=quota
        )
        for project, (needs, quota) in enumerate(projects)
    }
    chosen = list(place(lines, [Offer(f"host {number}", room) for number, room in enumerate(hosts)]))
    assert len({waiting.run for waiting, _ in chosen}) == len(chosen)
    for number, room in enumerate(hosts):
        assert room.holds(sum((waiting.need for waiting, host in chosen if host == f"host {number}"), Use()))
    for project, each in lines.items():
        assert each.quota.holds(sum((w.need for w, _ in chosen if w.run.startswith(f"{project}.")), Use()))


def test_a_higher_project_goes_first_and_equals_take_turns():
    lines = {"busy": line("b", 9, used=SMALL), "idle": line("i", 9), "urgent": line("u", 2, priority=1)}
    assert [run for run, _ in placed(lines, Offer("h", Room(runs=5)))] == ["u0", "u1", "i0", "b0", "i1"]


def test_work_spreads_over_hosts_by_how_full_they_are():
    chosen = placed({"p": line("r", 6)}, Offer("small", Room(memory=4)), Offer("large", Room(memory=8)))
    assert Counter(host for _, host in chosen) == {"small": 2, "large": 4}


def test_small_runs_leave_a_host_to_the_large_one_ahead_of_them():
    lines = {"p": Line([Waiting("large", LARGE), Waiting("a", SMALL), Waiting("b", SMALL)])}
    nearly_free, busy = (
        Offer("nearly free", Room(memory=4), SMALL),
        Offer("busy", Room(memory=4), Use(memory=3)),
    )
    assert placed(lines, nearly_free, busy) == [("a", "busy")]


def test_a_run_that_fits_no_host_holds_up_no_other():
    lines = {"p": Line([Waiting("large", LARGE), Waiting("small", SMALL)])}
    assert placed(lines, Offer("h", Room(memory=2))) == [("small", "h")]


def test_a_retry_avoids_the_host_that_lost_it_unless_no_other_has_room():
    lines = {"p": Line([Waiting(run, SMALL, tried=frozenset({"flaky"})) for run in "ab"])}
    assert placed(lines, Offer("flaky", Room(runs=9)), Offer("other", Room(runs=1))) == [
        ("a", "other"),
        ("b", "flaky"),
    ]


def test_a_run_that_requires_full_enforcement_waits_for_a_host_that_gives_it():
    lines = {"p": Line([Waiting(run, SMALL, full=True) for run in "ab"])}
    assert placed(lines, Offer("partial", Room()), Offer("full", Room(runs=1), full=True)) == [("a", "full")]


def test_a_sandbox_takes_no_runs_place():
    lines = {"p": Line([Waiting("run", SMALL), Waiting("sandbox", SMALL, sandbox=True)])}
    assert placed(lines, Offer("h", Room(runs=1), SMALL)) == [("sandbox", "h")]


def test_a_lost_host_seals_its_own_run_only_if_it_is_the_only_one():
    assert assign_chores({"a": "lost", "b": "lost"}, ["lost", "other"]) == {"a": "other", "b": "other"}
    assert (assign_chores({"a": "lost"}, ["lost"]), assign_chores({"a": "lost"}, [])) == ({"a": "lost"}, {})
