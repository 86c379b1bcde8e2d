"""Ten times the work costs no more than ten times as much. With `-s`, it prints the figures, times too."""

import pytest

from bench.growth import FACTOR, as_table, cost_of
from tests.support.lanes import in_both_lanes

pytestmark = [pytest.mark.long, pytest.mark.timeout(3600)]


@pytest.mark.parametrize("lane", in_both_lanes())
def test_ten_times_the_repository_output_and_conversation_cost_no_more_than_that(lane, tmp_path):
    usual, large = (cost_of(scale, tmp_path / str(scale), lane) for scale in (1, FACTOR))
    print(f"\n{lane}\n{as_table(usual, large)}")

    assert large.sent > 3 * FACTOR * usual.sent  # so keeping each request would break the bounds below
    for size in ("log", "blobs", "blob_count", "summary", "bundle", "database"):
        assert 0 < getattr(large, size) <= FACTOR * getattr(usual, size), size
    assert large.longest_request <= usual.longest_request + 8  # its numbers have more digits
    # A server's memory is mostly its code, so a ratio would hide one that held on to every request.
    assert large.peak_memory - usual.peak_memory < large.sent / 2
