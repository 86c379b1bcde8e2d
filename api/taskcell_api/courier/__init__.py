"""Carries work between this machine and a fleet that shares no disk with it.

`outbound` turns a task on a local repository into one that the fleet can run. A `receipt` remembers that
repository, so the fleet never names a path here. `inbound` fetches and verifies the bundle, and `landing`
makes the branch from it. Clients import this only when they talk to a fleet.
"""

import asyncio
import os
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from shlex import quote
from typing import TypeVar

from taskcell.core.errors import BadInput, Conflict, NotFound, TaskcellError
from taskcell.core.home import Home
from taskcell.core.remote import is_upload, is_url
from taskcell.core.task import TaskSpec
from taskcell.delivery.git import GitError
from taskcell.fleet.views import TaskView
from taskcell_api.courier import inbound, landing, outbound
from taskcell_api.courier.fleet import Fleet
from taskcell_api.courier.receipt import Receipt, TaskFolder
from taskcell_api.spelling import as_native, as_text
from taskcell_api.transport.patience import Interrupted

__all__ = ["Courier", "Fleet", "NotLanded"]

_T = TypeVar("_T")


class NotLanded(TaskcellError):
    """The bundle is here and verified, but its branch could not be made."""

    def __init__(self, message: str, task: TaskView) -> None:
        super().__init__(message)
        self.task = task


class Courier:
    """Its methods block."""

    def __init__(self, fleet: Fleet, home: Home, notify: Callable[[str], None] = lambda _: None) -> None:
        self._fleet = fleet
        self._home = home
        self._notify = notify

    def submit(self, spec: TaskSpec, post: Callable[[TaskSpec], TaskView]) -> TaskView:
        """`post` submits a spec as it stands. A path that is no folder here is taken for the server's."""
        if (repo := spec.repo) is None or (clone := _clone_of(spec)) is None:
            return post(spec)
        if not os.path.isdir(clone):
            try:
                return post(spec)
            except Interrupted:
                raise
            except TaskcellError as error:
                raise BadInput(f"There is no folder {repo} on this machine. On the server: {error}") from None
        sent, receipt = self._prepared(spec, clone)
        return self._noted(post(sent), receipt)

    def submit_all(
        self, specs: Sequence[TaskSpec], post: Callable[[Sequence[TaskSpec]], Sequence[TaskView]]
    ) -> list[TaskView]:
        """As `submit`, with one `post` for them all."""
        prepared: list[tuple[TaskSpec, Receipt | None]] = []
        for place, spec in enumerate(specs):
            try:
                clone = _clone_of(spec)
                prepared.append(self._prepared(spec, clone) if clone and clone.is_dir() else (spec, None))
            except BadInput as error:
                raise BadInput(f"tasks[{place}]: {error}") from None
        tasks = zip(post([sent for sent, _ in prepared]), prepared, strict=True)
        return [self._noted(task, receipt) if receipt else task for task, (_, receipt) in tasks]

    def _prepared(self, spec: TaskSpec, clone: Path) -> tuple[TaskSpec, Receipt]:
        TaskFolder.prepare(self._home)
        return _run(outbound.prepare(self._fleet, spec, clone.absolute(), self._notify))

    def _noted(self, task: TaskView, receipt: Receipt) -> TaskView:
        with TaskFolder.locked(self._home, task) as folder:
            receipt = folder.receipt() or outbound.compared(receipt, task)  # a key may name an earlier task
            folder.keep(receipt)
        return _as_sent(task, receipt)

    def collect(self, task: TaskView) -> TaskView:
        """The task as this machine has it. Once it has ended, its bundle is here, and so is its branch."""
        with TaskFolder.locked(self._home, task) as folder:
            receipt = folder.receipt()
            task = _as_sent(task, receipt)
            if task.result is None:
                return task
            due = receipt is not None and landing.is_due(task, receipt)
            try:
                inbound.fetch_bundle(self._fleet, task, folder.bundle)
            except (Conflict, NotFound) as error:
                if due:
                    raise TaskcellError(f"the branch of task {task.id} cannot be fetched: {error}") from None
                self._notify(f"the bundle was not fetched: {error}")
                return task
            task = task.model_copy(
                update={"result": task.result.model_copy(update={"bundle": as_text(folder.bundle)})}
            )
            if receipt and due:
                self._land(task, receipt, folder)
            return task

    def _land(self, task: TaskView, receipt: Receipt, folder: TaskFolder) -> None:
        accepted = bool(task.accepted and task.accepted.branch)
        acceptance = inbound.fetch_acceptance(self._fleet, task, folder.bundle) if accepted else None
        try:
            _run(landing.land(task, receipt, folder.bundle, acceptance))
        except GitError as error:
            branch = task.base.branch_for(task.id)
            raise NotLanded(
                f"task {task.id} has ended, but its work was not put in {receipt.start.repository}: {error}\n"
                f"`taskcell wait {task.id}` tries again. In any other clone, run: "
                f"git fetch {quote(str(folder.bundle / 'change.bundle'))} {branch}:{branch}",
                _as_sent(task, None),
            ) from None
        folder.keep(receipt.model_copy(update={"landed": "acceptance" if accepted else "verdict"}))


def _clone_of(spec: TaskSpec) -> Path | None:
    repo = spec.repo
    if repo is None or is_url(repo) or is_upload(repo):
        return None
    return Path(as_native(repo.removeprefix("file://")))


def _as_sent(task: TaskView, receipt: Receipt | None) -> TaskView:
    """Only a receipt gives an upload a checkout, since git is run there."""
    if receipt is None and not is_upload(task.base.repository):
        return task
    known: dict[str, object] = {"checkout": None}
    if receipt:
        known = {
            "checkout": receipt.start.repository,
            "branch": task.base.branch or receipt.start.branch,
            "notices": tuple(dict.fromkeys((*receipt.start.notices, *task.base.notices))),
        }
    return task.model_copy(update={"base": task.base.model_copy(update=known)})


def _run(work: Coroutine[None, None, _T]) -> _T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # a notebook calls blocking code from its loop
        with ThreadPoolExecutor(1) as elsewhere:
            return elsewhere.submit(asyncio.run, work).result()
    return asyncio.run(work)
