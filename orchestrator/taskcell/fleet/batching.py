"""Lets requests that arrive together share one trip to the database.

Nothing is cached, and nobody waits for company. A request goes at once unless a batch of its group is under
way, and then it is in the next. So an answer is always read after it was asked for.
"""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from taskcell.core.errors import TaskcellError

_Group = TypeVar("_Group", bound=Hashable)
_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")

_LARGEST = 200  # items in a batch


class Batches(Generic[_Group, _Item, _Answer]):
    """`work` blocks, and gives each item its answer or its own error. What it raises is everyone's error."""

    def __init__(self, work: Callable[[_Group, Sequence[_Item]], Sequence[_Answer | Exception]]) -> None:
        self._work = work
        self._waiting: dict[_Group, list[tuple[_Item, asyncio.Future[_Answer]]]] = {}
        self._serving: set[asyncio.Task[None]] = set()

    async def ask(self, group: _Group, item: _Item) -> _Answer:
        """A caller that is cancelled withdraws its item, unless its batch has begun."""
        answer: asyncio.Future[_Answer] = asyncio.get_running_loop().create_future()
        if group not in self._waiting:
            self._waiting[group] = []
            self._serving.add(serving := asyncio.create_task(self._serve(group)))
            serving.add_done_callback(self._serving.discard)
        self._waiting[group].append((item, answer))
        return await answer

    async def _serve(self, group: _Group) -> None:
        waiting = self._waiting[group]
        try:
            while waiting:
                batch = [(item, answer) for item, answer in waiting[:_LARGEST] if not answer.done()]
                del waiting[:_LARGEST]
                if batch:
                    items, answers = zip(*batch, strict=True)
                    for answer, outcome in zip(answers, await self._outcomes(group, items), strict=True):
                        _settle(answer, outcome)
        finally:
            del self._waiting[group]

    async def _outcomes(self, group: _Group, items: Sequence[_Item]) -> Sequence[_Answer | Exception]:
        try:
            return await asyncio.to_thread(self._work, group, items)
        except Exception as error:
            return [error, *(_own_copy(error) for _ in items[1:])]


class Shared(Generic[_Group, _Answer]):
    """A blocking look-up. Those who ask for the same key together get the same answer."""

    def __init__(self, look: Callable[[_Group], _Answer]) -> None:
        self._batches: Batches[_Group, None, _Answer] = Batches(lambda key, askers: [look(key)] * len(askers))

    async def get(self, key: _Group) -> _Answer:
        return await self._batches.ask(key, None)


def _settle(answer: asyncio.Future[_Answer], outcome: _Answer | Exception) -> None:
    if answer.done():
        return
    if isinstance(outcome, Exception):
        answer.set_exception(outcome)
    else:
        answer.set_result(outcome)


def _own_copy(error: Exception) -> Exception:
    """A caller may add its own request's particulars to the message."""
    if not isinstance(error, TaskcellError):
        return error
    copy = type(error).__new__(type(error), *error.args)
    vars(copy).update(vars(error))
    return copy
