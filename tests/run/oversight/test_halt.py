import asyncio

import pytest

from taskcell.core.errors import RunFailure
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.run.oversight.halt import Halt

CANCELLED = Reason(code=ReasonCode.CANCELLED, message="stop")


async def test_the_first_reason_interrupts_a_scope_and_refuses_later_ones():
    halt = Halt()
    asyncio.get_running_loop().call_soon(halt.trigger, CANCELLED)
    with pytest.raises(RunFailure, match="stop"):
        async with halt.scope():
            await asyncio.Event().wait()
    halt.trigger(Reason(code=ReasonCode.TIMEOUT, message="late"))
    await asyncio.sleep(0)  # code outside a scope goes on
    with pytest.raises(RunFailure, match="stop"):
        await halt.scope().__aenter__()


async def test_a_steps_own_timeout_is_not_taken_for_a_halt():
    with pytest.raises(TimeoutError):
        async with Halt().scope(), asyncio.timeout(0):
            await asyncio.Event().wait()


async def nothing():
    await asyncio.sleep(0)


async def test_leaving_waits_for_the_step_that_ran_alongside():
    begun, done = asyncio.Event(), []

    async def step():
        begun.set()
        await nothing()
        done.append("step")

    async with Halt().alongside(step):
        await begun.wait()
    assert done == ["step"]


@pytest.mark.parametrize("error", [RunFailure(ReasonCode.SETUP_FAILED, "broken"), KeyError("a bug")])
@pytest.mark.parametrize("in_step", [True, False])
async def test_either_side_fails_as_itself_once_the_other_has_cleaned_up(error, in_step):
    halt, cleaned = Halt(), []

    async def fails():
        await nothing()
        raise error

    async def lasts():
        try:
            async with halt.scope():
                await asyncio.Event().wait()
        except RunFailure:
            cleaned.append(await nothing())
            raise

    step, body = (fails, lasts) if in_step else (lasts, fails)
    with pytest.raises(type(error)) as raised:
        async with halt.alongside(step):
            await body()
    assert (raised.value, len(cleaned)) == (error, 1)


async def test_cancelling_the_body_ends_the_step_too():
    before = asyncio.all_tasks()
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.01), Halt().alongside(asyncio.Event().wait):
            await asyncio.Event().wait()
    assert asyncio.all_tasks() == before
