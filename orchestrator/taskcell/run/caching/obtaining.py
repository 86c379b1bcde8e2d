"""Finds the setup layer for a run's base, or makes it before any agent or check has run."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from itertools import accumulate
from pathlib import Path

from taskcell.core.errors import LogUnavailable, RunFailure, VmFailure
from taskcell.core.events.caching import CacheMissed, CacheUsed
from taskcell.core.events.lifecycle import PhaseStarted
from taskcell.core.text import one_line
from taskcell.core.units import GIB, MIB
from taskcell.delivery.git import GitError
from taskcell.delivery.workbench import TreeEntry
from taskcell.run.caching.inputs import Inputs
from taskcell.run.caching.layers import Layer
from taskcell.run.caching.making import DISK, Label, make_layer
from taskcell.run.context import Context
from taskcell_images.shelf import Hold, Shelf

_KEEP = 16
_ROOM = 30 * GIB  # for all of them together
_LIFETIME = 7 * 86400  # seconds, so that unpinned dependencies move on and the pack to send stays small
_SMALL_HISTORY = 16 * MIB  # sending less than this takes no longer than making a layer
_WAIT_SHARE = 1 / 3  # of the task's time, for another run that is making the same layer
_USELESS = "useless"  # a file in an entry whose own maker could not set up on it


class _Miss(Exception):
    """Why the run goes on without a layer."""


@asynccontextmanager
async def cached_setup(context: Context) -> AsyncIterator[None]:
    """Inside it, `context.layers` has the layer if there can be one. Raises `RunFailure` if setup fails."""
    spec = context.order.spec
    history = sum(pack.stat().st_size for pack in context.workbench.base_packs)
    async with AsyncExitStack() as holds:
        if spec.repo and spec.cache != "skip" and (spec.setup or history > _SMALL_HISTORY):
            try:
                context.layers.layer = await _obtain(context, history, holds)
            except LogUnavailable:
                raise
            except (_Miss, VmFailure, GitError, OSError) as miss:
                await context.journal.append(CacheMissed(why=one_line(str(miss), 400)))
        yield


async def _obtain(context: Context, history: int, holds: AsyncExitStack) -> Layer:
    order, inputs = context.order, Inputs(context.order.spec.setup)
    shelf = Shelf(context.site.home.cache / "setups", _KEEP)
    async with context.halt.scope():
        files = await context.workbench.files()
        key = _key(context, await asyncio.to_thread(inputs.among, files))
        found = await _find(context, shelf, key, holds)
    if not found:
        holds.callback((held := await _make(context, shelf, key, files)).release)
        await asyncio.to_thread(trim, shelf, _ROOM)
        async with context.halt.scope():
            found = await _usable(context, held)
    if not found:
        raise _Miss("its files are damaged")
    held, label, pack = found
    hit = label.run != order.run
    await context.journal.append(
        CacheUsed(
            key=key,
            hit=hit,
            made_by=label.run,
            commit=label.commit,
            sent=pack.stat().st_size,
            history=history,
        )
    )

    def condemn(fault: RunFailure) -> None:
        if hit or isinstance(fault, VmFailure):
            shelf.drop(held)
        else:  # making it again would only fail again, and cost every task two more setups
            with suppress(OSError):
                (held.path / _USELESS).touch()

    return Layer(held.path / DISK, pack, label.environment, inputs, condemn)


def _key(context: Context, inputs: Mapping[str, str]) -> str:
    """All that could change what setup leaves, or who may have it. History stands in for the repository."""
    order, registries = context.order, context.network.registries
    spec, policy, shallow = order.spec, order.policy, context.workbench.folder / "shallow"
    parts = (
        (order.project, context.images.root.digest, context.images.system.digest),
        (sorted(context.images.root.env.items()), sorted(spec.variables.items())),
        (spec.preparation, spec.setup, spec.services, policy.user, policy.limits.disk),
        [rule for rule in policy.network.rules if "setup" in (rule.phases or ("setup",))],
        (policy.network.default, policy.secrets),
        (sorted(registries.guest_files.items()), sorted(registries.guest_environment.items())),
        (shallow.exists() and shallow.read_bytes(), inputs),
        [gap.path for gap in context.parts.base.gaps],
    )
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


async def _find(
    context: Context, shelf: Shelf, key: str, holds: AsyncExitStack
) -> tuple[Hold, Label, Path] | None:
    """The newest that was made on the base or an ancestor, so no other branch's setup can reach this one."""
    labels = {path.name: Label.read(path) for path in shelf.folder.glob(f"{key}-*")}
    for name, label in sorted(labels.items(), key=lambda item: -item[1].made if item[1] else 0):
        if not (held := shelf.hold(name)):
            continue
        holds.callback(held.release)
        if label is None or time.time() - label.made > _LIFETIME:
            shelf.drop(held)
        elif context.order.spec.cache == "refresh":
            if await context.workbench.pack_since(label.commit):
                shelf.drop(held)
        elif found := await _usable(context, held):
            return found
    return None


async def _usable(context: Context, held: Hold) -> tuple[Hold, Label, Path] | None:
    label = Label.read(held.path)
    if not (label and (pack := await context.workbench.pack_since(label.commit))):
        return None
    if (held.path / _USELESS).exists():
        raise _Miss(f"setup failed on it in run {label.run}. Make setup safe to repeat, then --cache refresh")
    return held, label, pack


async def _make(context: Context, shelf: Shelf, key: str, files: Mapping[str, TreeEntry]) -> Hold:
    base = context.order.base
    if base.branch is None or base.branch.startswith("taskcell/"):
        raise _Miss("there is none for this commit, and one is made only on a branch that is not an agent's")
    shelf.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    waiting = partial(context.progress, "waiting for another task, which is caching the same setup")
    try:
        async with AsyncExitStack() as wait:
            await wait.enter_async_context(context.halt.scope())
            await wait.enter_async_context(asyncio.timeout(context.order.spec.timeout * _WAIT_SHARE))

            async def make(draft: Path) -> None:
                await wait.aclose()
                await context.journal.append(PhaseStarted(phase="cache"))
                await make_layer(context, files, draft)

            return await shelf.obtain(f"{key}-{base.commit}", make, waiting)
    except TimeoutError:
        raise _Miss("another task is still making it") from None


def trim(shelf: Shelf, room: int) -> None:
    """Remove the least recently used until the rest fit. The latest stays, and so does any that is held."""
    used = []
    for disk in shelf.folder.glob(f"[!.]*/{DISK}"):
        with suppress(FileNotFoundError):
            used.append((disk.parent.stat().st_mtime, disk.stat().st_blocks * 512))
    totals = accumulate(size for _, size in sorted(used, reverse=True))
    Shelf(shelf.folder, max(1, sum(total <= room for total in totals))).prune()
