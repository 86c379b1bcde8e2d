"""Spares a submission git, where an earlier one asked the same of the same upload.

An upload never changes, so neither does what a ref names in it, nor what a file holds. Whether the project
still has the upload is asked of the records every time.
"""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from taskcell.core.remote import is_upload
from taskcell.core.task import Base
from taskcell.core.units import KIB
from taskcell.delivery.git import GitError
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.parcel import Notify, Parcel
from taskcell.delivery.reading import Contents
from taskcell.delivery.repository import Repository
from taskcell.delivery.uploaded import UploadedRepository
from taskcell.delivery.workbench import Workbench
from taskcell.fleet.batching import Shared
from taskcell.fleet.storage.objects import StoreUnavailable
from taskcell.fleet.storage.uploads import Uploads
from taskcell.proof import Delivery

_T = TypeVar("_T")

REMEMBERED = 256  # answers
_LARGEST = 64 * KIB  # of an answer, as it prints


class UploadPins:
    def __init__(self, uploads: Uploads) -> None:
        self._uploads = uploads
        self._stored_as: Shared[tuple[str, str], str] = Shared(lambda named: uploads.chain(*named)[-1].key)
        self._memory = _Memory()

    @asynccontextmanager
    async def opened(self, project: str, repo: str | None) -> AsyncIterator[Repository | None]:
        """None if `repo` names no upload. Raises `NotFound`, and otherwise counts as a use."""
        if repo is None or not is_upload(repo):
            yield None
            return
        key = await self._stored_as.get((project, repo))
        async with AsyncExitStack() as stack:

            async def stage() -> Repository:
                try:
                    folder = await stack.enter_async_context(self._uploads.staged(project, repo))
                except GitError as error:  # it was whole when it came
                    why = f"this node cannot open the upload ({error}); check its disk"
                    raise StoreUnavailable(why) from None
                return UploadedRepository(repo, folder)

            yield _Remembering(key, self._memory, stage)


class _Memory:
    """Of those who ask the same together, one finds the answer. A failure is never remembered."""

    def __init__(self) -> None:
        self._answers: OrderedDict[Hashable, Any] = OrderedDict()
        self._turns: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def recall(self, question: Hashable, find: Callable[[], Awaitable[_T]]) -> _T:
        async with self._turns.setdefault(question, asyncio.Lock()):
            if question in self._answers:
                self._answers.move_to_end(question)
                answer: _T = self._answers[question]
            elif len(repr(answer := await find())) <= _LARGEST:
                self._answers[question] = answer
                if len(self._answers) > REMEMBERED:
                    self._answers.popitem(last=False)
            return answer


class _Remembering:
    """A `Repository` that is put on this machine's disk only for what it does not remember."""

    def __init__(self, key: str, memory: _Memory, stage: Callable[[], Awaitable[Repository]]) -> None:
        self._key = key
        self._memory = memory
        self._stage = stage
        self._staged: Repository | None = None

    async def pin(self, ref: str | None) -> Base:
        async def find() -> Base:
            return await (await self._real()).pin(ref)

        return await self._memory.recall((self._key, ref), find)

    async def read(self, commit: str, paths: Sequence[str], mirrors: Mirrors) -> Contents:
        async def find() -> Contents:
            return await (await self._real()).read(commit, paths, mirrors)

        return await self._memory.recall((self._key, commit, tuple(paths)), find)

    async def fetch(self, workbench: Workbench) -> None:
        await (await self._real()).fetch(workbench)

    async def deliver(self, parcel: Parcel, workbench: Workbench, notify: Notify) -> Delivery:
        return await (await self._real()).deliver(parcel, workbench, notify)

    async def _real(self) -> Repository:
        self._staged = self._staged or await self._stage()
        return self._staged
