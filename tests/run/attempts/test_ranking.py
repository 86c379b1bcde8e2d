from taskcell.core.attempts import AttemptRecord, Size
from taskcell.run.attempts.entrant import Entrant
from taskcell.run.attempts.ranking import candidates, explained


def entrant(slot, lines=None, files=1, reasons=(), passed=1, tree=None):
    size = None if lines is None else Size(files=files, insertions=lines - 1, deletions=1)
    record = AttemptRecord(
        slot=slot, run=f"t-{slot}", seal_sha256="0", proven=not reasons, reasons=reasons, size=size
    )
    return Entrant(record, passed=passed, tree=tree or f"tree {slot}")


def slots(entrants):
    return [each.record.slot for each in candidates(entrants)]


def test_proven_changes_go_by_lines_then_files_then_number_and_a_smaller_unproven_one_never_counts():
    entrants = [
        entrant(1, 9),
        entrant(2, 4, files=2),
        entrant(3, 4),
        entrant(4, 4),
        entrant(5, 1, reasons=["checks_weakened"]),
        entrant(6, reasons=["no_change"]),
        Entrant.unreadable(7, "t-7", "it is gone"),
    ]
    assert slots(entrants) == [3, 4, 2, 1]
    assert [record.row[-1] for record in explained(entrants, entrants[2])] == [
        "not chosen: it is larger than attempt 3's",
        "not chosen: it is larger than attempt 3's",
        "chosen: it is the smallest proven change",
        "not chosen: it is as small as attempt 3's, which comes first",
        "not chosen: it was not proven",
        "not chosen: it left no change",
        "not chosen: its bundle is missing or does not verify",
    ]


def test_a_tree_that_two_attempts_made_is_tried_once():
    assert slots([entrant(1, 2, tree="same"), entrant(2, 2, tree="same"), entrant(3, 5)]) == [1, 3]


def test_with_none_proven_the_one_that_passed_most_checks_is_the_only_candidate():
    failed = ["checks_failed"]
    entrants = [
        entrant(1, 1, reasons=failed, passed=0),
        entrant(2, 2, reasons=[*failed, "timeout"]),
        entrant(3, 50, reasons=failed),
    ]
    assert slots(entrants) == [3]
    assert slots([entrant(1, reasons=["no_change"])]) == []
