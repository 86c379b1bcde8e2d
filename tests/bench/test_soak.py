from dataclasses import replace

import pytest

from bench.soak import Sample, growth, soak

IDLE = Sample(tasks=50, memory=200, descriptors=30, threads=20, children=0, disk=2, recent=0)


def test_a_leak_counts_as_growth_and_a_passing_peak_does_not():
    leaking = [replace(IDLE, descriptors=30 + 2 * step) for step in range(10)]
    assert growth(leaking) == ["descriptors grew from 30 to 44"]
    assert growth([*[IDLE] * 9, replace(IDLE, memory=400)]) == []


@pytest.mark.fast
@pytest.mark.long
@pytest.mark.timeout(3600)
def test_a_worker_holds_no_more_after_500_tasks_than_after_50(tmp_path):
    samples = list(soak(tmp_path, "fast", 500))
    assert samples[-1].tasks == 500
    assert growth(samples) == [], samples
