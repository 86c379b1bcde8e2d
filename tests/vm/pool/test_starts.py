"""The pool's work gives way to starts."""

import asyncio

import pytest

from taskcell.vm.pool.starts import Starts


class Work:
    """Never ends by itself, and takes a while to clear up."""

    def __init__(self):
        self.began, self.cleared_up = asyncio.Event(), False

    async def __call__(self):
        self.began.set()
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            self.cleared_up = True


async def test_nothing_begins_during_a_start_or_its_aftermath():
    starts, work = Starts(aftermath=3600), Work()
    with starts.one():
        await starts.giving_way(work())
    await starts.giving_way(work())
    assert not work.began.is_set()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(starts.lull(), 0.02)


async def test_a_lull_comes_only_after_the_last_of_several_starts():
    starts = Starts(aftermath=0.001)
    with starts.one():
        with starts.one():
            lull = asyncio.create_task(starts.lull())
        await asyncio.sleep(0.02)
        assert not lull.done()
    await lull


async def test_starts_end_the_work_under_way_and_let_it_clear_up():
    starts, work = Starts(aftermath=0), Work()
    working = asyncio.create_task(starts.giving_way(work()))
    await work.began.wait()
    for _ in range(3):
        with starts.one():
            await asyncio.sleep(0)
    await working
    assert work.cleared_up


async def test_work_whose_caller_is_cancelled_has_cleared_up_when_the_caller_ends():
    starts, work = Starts(aftermath=0), Work()
    working = asyncio.create_task(starts.giving_way(work()))
    await work.began.wait()
    working.cancel()
    with pytest.raises(asyncio.CancelledError):
        await working
    assert work.cleared_up
