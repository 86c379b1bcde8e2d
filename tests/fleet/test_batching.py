import asyncio
import threading

import pytest

from taskcell.core.errors import NotFound
from taskcell.fleet.batching import Batches, Shared


class Work:
    """Doubles numbers, refuses zero, and holds its first batch until it is let go."""

    def __init__(self):
        self.batches, self.begun, self.let_go = [], threading.Event(), threading.Event()

    def __call__(self, group, items):
        self.batches.append((group, *items))
        if len(self.batches) == 1:
            self.begun.set()
            self.let_go.wait()
        if None in items:
            raise NotFound("it all went wrong")
        return [item * 2 or ValueError("zero") for item in items]


@pytest.fixture
async def behind():
    """Asks for 1, and for the given items while that is under way."""
    work = Work()
    batches = Batches(work)

    async def ask(*items):
        asking = [asyncio.create_task(batches.ask("a", 1))]
        await asyncio.to_thread(work.begun.wait)
        asking += [asyncio.create_task(batches.ask("a", item)) for item in items]
        await asyncio.sleep(0)
        return asking

    async def answers(asking):
        work.let_go.set()
        return await asyncio.gather(*asking, return_exceptions=True)

    yield work, batches, ask, answers
    work.let_go.set()


async def test_those_who_wait_share_the_next_batch_and_hold_up_no_other_group(behind):
    work, batches, ask, answers = behind
    asking = await ask(2, 0, 3)
    assert await batches.ask("b", 7) == 14
    one, two, zero, three = await answers(asking)
    assert (one, two, type(zero), three) == (2, 4, ValueError, 6)
    assert work.batches == [("a", 1), ("b", 7), ("a", 2, 0, 3)]


async def test_a_failed_batch_gives_each_an_error_of_its_own_and_the_next_goes_ahead(behind):
    _, batches, ask, answers = behind
    _, first, second = await answers(await ask(None, 2))
    first.args = ("changed by its caller",)
    assert (type(second), str(second)) == (NotFound, "it all went wrong")
    assert await batches.ask("a", 3) == 6


async def test_a_cancelled_caller_withdraws_only_itself(behind):
    work, _, ask, answers = behind
    begun, waiting, other = asking = await ask(2, 3)
    begun.cancel()
    waiting.cancel()
    await answers(asking)
    assert other.result() == 6
    assert work.batches == [("a", 1), ("a", 3)]


async def test_nobody_is_given_what_was_read_before_they_asked():
    token, read, let_go = {"state": "active"}, threading.Event(), threading.Event()

    def look(key):
        found = token[key]
        read.set()
        let_go.wait()
        return found

    shared = Shared(look)
    early = asyncio.create_task(shared.get("state"))
    await asyncio.to_thread(read.wait)
    token["state"] = "revoked"
    late = asyncio.create_task(shared.get("state"))
    await asyncio.sleep(0)
    let_go.set()
    assert (await early, await late) == ("active", "revoked")
