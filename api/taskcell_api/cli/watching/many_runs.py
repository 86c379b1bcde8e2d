"""Follows many runs at once: their states by asking, and the logs of those that have started."""

import queue
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from taskcell.core.errors import TaskcellError
from taskcell.core.events import event_of
from taskcell.core.events.base import Entry, Event
from taskcell.core.ids import task_of
from taskcell.fleet.views import RunView, State
from taskcell_api.cli.terminal import Terminal
from taskcell_api.client import Client

_POLL = 1.0  # seconds


@dataclass(frozen=True)
class Headline:
    run: RunView
    entry: Entry
    event: Event


class Crowd:
    """With `attempts_only`, it is of just those runs, and gives even the logs of those that have ended."""

    def __init__(
        self, client: Client, tasks: Sequence[str], terminal: Terminal, *, attempts_only: bool = False
    ) -> None:
        self._client = client
        self._tasks = list(tasks)
        self._terminal = terminal
        self._attempts_only = attempts_only
        self._followed: set[str] = set()
        self._open = 0  # logs
        self._heard: queue.SimpleQueue[Headline | None] = queue.SimpleQueue()  # None ends a log

    def news(self) -> Iterator[Sequence[RunView] | Headline]:
        """Until all have ended. Each list has the runs of the tasks that had not ended by the last."""
        while self._tasks or self._open:
            if self._tasks:
                yield self._look()
            deadline = time.monotonic() + _POLL
            while (self._tasks or self._open) and (left := deadline - time.monotonic()) > 0:
                try:
                    headline = self._heard.get(timeout=left)
                except queue.Empty:
                    break
                if headline is None:
                    self._open -= 1
                    break
                yield headline

    def _look(self) -> Sequence[RunView]:
        runs = [run for run in self._client.runs_of(self._tasks) if run.slot or not self._attempts_only]
        wanted = (State.RUNNING, State.FINISHED) if self._attempts_only else (State.RUNNING,)
        for run in runs:
            if run.state in wanted and run.id not in self._followed:
                self._followed.add(run.id)
                self._open += 1
                threading.Thread(target=self._follow, args=(run,), name=run.id, daemon=True).start()
        self._tasks = list({task_of(run.id) for run in runs if run.state is not State.FINISHED})
        return runs

    def _follow(self, run: RunView) -> None:
        try:
            for entry in self._client.events(task_of(run.id), follow=True, run=run.id):
                if (event := event_of(entry)) and event.headline:
                    self._heard.put(Headline(run, entry, event))
        except TaskcellError as error:
            self._terminal.warn(f"run {run.id} goes on unwatched: {error}")
        finally:
            self._heard.put(None)
