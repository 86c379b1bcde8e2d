"""On a clock that moves only by the pauses."""

import pytest

from taskcell_api.transport.patience import Interrupted, Patience, Unavailable


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def endure(patience, clock, error, until=1e9):
    pauses = []
    while clock.now < until:
        pauses.append(patience.pause_after(error))
        clock.now += pauses[-1]
    return pauses


def test_it_gives_up_at_its_limit_after_one_warning():
    clock, warnings = Clock(), []
    with pytest.raises(Interrupted, match="gone"):
        endure(Patience(60, warnings.append, clock=clock), clock, Interrupted("gone"))
    assert clock.now == pytest.approx(60)
    [warning] = warnings
    assert warning.startswith("gone. Trying again for up to 5")


def test_the_time_runs_from_the_last_sign_of_life_and_only_progress_shortens_the_pauses():
    clock = Clock()
    patience = Patience(60, clock=clock)
    clock.now = 1000
    assert endure(patience, clock, Interrupted(), until=1050)[0] <= 0.05
    patience.heard(progress=False)
    assert all(1.5 <= pause <= 3 for pause in endure(patience, clock, Interrupted(), until=1100))
    patience.heard(progress=True)
    assert patience.pause_after(Interrupted()) <= 0.05


def test_retry_after_is_kept_to_and_is_not_waited_for_in_vain():
    patience = Patience(60, clock=Clock())
    assert 20 <= patience.pause_after(Unavailable("busy", 20)) <= 21
    with pytest.raises(Unavailable):
        patience.pause_after(Unavailable("busy", 61))
