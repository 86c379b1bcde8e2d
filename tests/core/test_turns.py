from taskcell.core.events.agent import SessionEvent, SessionOpened
from taskcell.core.events.lifecycle import ChangeTaken, PhaseStarted, RunStarted
from taskcell.core.events.lineage import ParentAdopted
from taskcell.core.task import TaskSpec
from taskcell.core.turns import turns_in

TURN = PhaseStarted(phase="agent")


def started(run, **spec):
    return RunStarted.model_construct(run=run, spec=TaskSpec(repo="/r", **spec))


def opened(session, parent=None):
    return SessionOpened(session=session, parent=parent, header="")


def said(session):
    return SessionEvent(session=session, kind="assistant/message")


def taken(commit):
    return ChangeTaken(commit=commit, tree=f"tree of {commit}", files=1, insertions=1, deletions=0)


def shown(turns):
    return [(turn.number, turn.run, turn.asked, turn.commit, turn.events) for turn in turns]


def test_each_try_is_a_turn_and_numbers_run_on_through_a_follow_up():
    first = [TURN, said("s"), opened("sub", "s"), said("sub"), taken("a"), PhaseStarted(phase="check")]
    turns = turns_in([started("1", prompt="Fix"), opened("s"), said("s"), *first, None, TURN, said("s")])
    assert shown(turns) == [(1, "1", "Fix", "a", 2), (2, "1", None, "a", 3)]

    follow_up = [started("2", prompt="More"), ParentAdopted.model_construct(turns=tuple(turns[:1]))]
    assert turns_in([*follow_up, opened("s"), said("s")]) == turns[:1]
    later = turns_in([*follow_up, opened("s"), TURN, said("s"), taken("b")])
    assert shown(later) == [(1, "1", "Fix", "a", 2), (2, "2", "More", "b", 3)]


def test_a_run_whose_agent_never_began_has_no_turn():
    assert turns_in([started("1", prompt="Fix"), PhaseStarted(phase="setup")]) == []


def test_a_sandbox_is_one_turn_with_no_conversation():
    [turn] = turns_in([started("1", sandbox={}), opened("visitor"), said("visitor"), taken("a")])
    assert (turn.commit, turn.session) == ("a", None)


def test_a_reports_edits_are_not_its_turns_commit():
    inherited = turns_in([started("1", prompt="Fix"), TURN, taken("a")])
    adopted = ParentAdopted.model_construct(turns=tuple(inherited))
    report = [started("2", prompt="Why?", report=True), adopted, TURN, taken("scratch")]
    assert [turn.commit for turn in turns_in(report)] == ["a", "a"]
    assert [turn.commit for turn in turns_in(report, with_scratch=True)] == ["a", "scratch"]


def test_the_session_of_a_vm_that_was_given_up_does_not_count():
    [turn] = turns_in([started("1", prompt="Fix"), opened("x"), said("x"), opened("s"), TURN, said("s")])
    assert (turn.session, turn.events) == ("s", 1)

    adopted = ParentAdopted.model_construct(turns=(turn,))
    twice = [opened("s"), said("s")] * 2
    assert turns_in([started("2", prompt="More"), adopted, *twice, TURN, said("s")])[-1].events == 3
