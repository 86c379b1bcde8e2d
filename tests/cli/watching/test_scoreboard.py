from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from taskcell.core.events.lifecycle import PhaseStarted
from taskcell.core.result import Outcome
from taskcell.core.task import TaskSpec
from taskcell.fleet.views import RunView
from taskcell_api.cli.watching.scoreboard import Scoreboard
from tests.support.records import result_of

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
LATER = NOON + timedelta(seconds=75)


def board_of(*names):
    return Scoreboard(
        SimpleNamespace(id=name, spec=TaskSpec(repo="/r", prompt=f"do {name}")) for name in names
    )


def run(name, state, slot=None, *ending):
    started = None if state == "queued" else NOON
    ended = {"result": result_of(name, *ending), "finished": NOON} if state == "finished" else {}
    return RunView(id=name, attempt=int(name[-1]), state=state, slot=slot, started=started, **ended)


def test_a_short_screen_keeps_the_running_and_then_the_queued_in_the_files_order():
    board = board_of(*"abc")
    failed = run("a-1", "finished", None, Outcome.NEEDS_REVIEW, "no_change")
    board.update([failed, run("b-1", "queued"), run("c-1", "running")])
    board.see("c-1", PhaseStarted(phase="agent"))
    assert board.rows(LATER, 2) == [("b", "", "queued", "do b"), ("c", " 1:15", "agent", "do c")]
    assert board.rows(LATER, 3)[0] == ("a", " 0:00", "needs_review (no_change)", "do a")
    assert board.tally == "1 queued, 1 running, 1 finished"


def test_a_task_with_attempts_shows_theirs_until_its_deciding_run_starts():
    board = board_of("a")
    board.update([run("a-1", "finished", 1), run("a-2", "running", 2), run("a-3", "queued")])
    assert board.standings["a"].status == "1 ended, 1 starting"
    board.update([run("a-2", "finished", 2), run("a-3", "running")])
    board.see("a-3", PhaseStarted(phase="check"))
    assert board.standings["a"].status == "deciding: check"
