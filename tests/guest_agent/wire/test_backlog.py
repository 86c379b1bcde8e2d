import random

from hypothesis import given
from hypothesis import strategies as st

from taskcell_guest.wire.backlog import Backlog

sizes = st.integers(0, 9) | st.integers(16_000, 40_000)


@given(st.lists(st.tuples(st.booleans(), sizes)))
def test_bytes_leave_as_they_came_whatever_the_pieces(steps):
    backlog, expected, chance = Backlog(), b"", random.Random(0)
    for adding, size in steps:
        if adding:
            backlog.add(data := chance.randbytes(size))
            expected += data
        else:
            assert backlog.take(size) == expected[:size]
            expected = expected[size:]
        assert backlog.size == len(expected)
    assert backlog.take(backlog.size + 1) == expected


def test_small_pieces_are_joined_and_a_large_one_is_not_copied():
    backlog, large = Backlog(), bytes(100_000)
    backlog.add(large)
    for _ in range(1000):
        backlog.add(b"x")
    assert backlog.take(len(large)) is large
    assert len(backlog.front(1000)) == 1
