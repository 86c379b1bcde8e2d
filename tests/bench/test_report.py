import itertools
import json

import pytest

from bench.report import as_json, as_table
from bench.rows import ROWS, Figure
from bench.trial import interleaved


def test_the_ratio_is_value_over_baseline_and_null_without_one():
    assert json.loads(as_json([Figure("start", 900, 600), Figure("cli", 120)])) == {
        "start": {"value": 900, "baseline": 600, "ratio": 1.5},
        "cli": {"value": 120, "baseline": None, "ratio": None},
    }


@pytest.mark.parametrize(
    ("figure", "met"),
    [
        (Figure("start", 120, 100), True),
        (Figure("start", 121, 100), False),
        (Figure("gateway_requests", 249, 100), False),
        (Figure("log_append", 20_000), True),
        (Figure("verify", 1, within_bounds=False), False),
    ],
)
def test_the_table_says_when_a_target_is_missed(figure, met):
    assert ROWS[figure.row].is_met_by(figure) == met
    assert ("MISSED" in as_table([figure], judged=True)) != met


def test_sides_take_turns_to_go_first_and_the_first_round_is_not_counted():
    clock = itertools.count().__next__
    assert interleaved(2, clock, clock) == [[3, 4], [2, 5]]
