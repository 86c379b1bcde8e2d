"""How each task of a batch stands, as the rows of one table. Pure."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from taskcell.core.events.base import Event
from taskcell.core.events.lifecycle import PhaseStarted
from taskcell.core.ids import task_of
from taskcell.core.result import Result
from taskcell.core.text import one_line
from taskcell.fleet.views import RunView, State, TaskView

HEADINGS = ("ID", "TIME", "STATUS", "TASK")


def status_of(result: Result) -> str:
    codes = ", ".join(dict.fromkeys(reason.code for reason in result.reasons))
    return f"{result.outcome} ({codes})" if codes else result.outcome


def clock(seconds: float) -> str:
    minutes, rest = divmod(max(0, int(seconds)), 60)
    return f"{minutes:2}:{rest:02}"


@dataclass
class Standing:
    task: TaskView
    runs: dict[str, RunView] = field(default_factory=dict)
    phases: dict[str, str] = field(default_factory=dict)  # by run

    @property
    def state(self) -> State:
        states = {run.state for run in self.runs.values()} or {State.QUEUED}
        return states.pop() if len(states) == 1 else State.RUNNING

    @property
    def status(self) -> str:
        """That of the run which gives the result, or while that waits, those of its attempts."""
        if self.state is State.QUEUED:
            return State.QUEUED
        latest = {run.slot: run for run in self.runs.values()}
        own = latest.pop(None)
        if own.result:
            return status_of(own.result)
        if own.state is State.QUEUED and any(run.result is None for run in latest.values()):
            steps = Counter(map(self._step, latest.values()))
            return ", ".join(f"{count} {step}" for step, count in steps.items())
        return f"deciding: {self._step(own)}" if latest else self._step(own)

    def row(self, now: datetime) -> tuple[str, ...]:
        starts = [run.started for run in self.runs.values() if run.started]
        ends = [run.finished or now for run in self.runs.values()]
        time = clock((max(ends) - min(starts)).total_seconds()) if starts else ""
        return self.task.id, time, self.status, one_line(self.task.spec.title, 60)

    def _step(self, run: RunView) -> str:
        if run.state is State.RUNNING:
            return self.phases.get(run.id, "starting")
        return "ended" if run.result else "queued"


class Scoreboard:
    def __init__(self, tasks: Iterable[TaskView]) -> None:
        self.standings = {task.id: Standing(task) for task in tasks}

    def update(self, runs: Iterable[RunView]) -> None:
        for run in runs:
            self.standings[task_of(run.id)].runs[run.id] = run

    def see(self, run: str, event: Event) -> None:
        if isinstance(event, PhaseStarted):
            self.standings[task_of(run)].phases[run] = event.phase

    def rows(self, now: datetime, most: int) -> Sequence[tuple[str, ...]]:
        """In the file's order. If they do not all fit, the running come first and the ended last."""
        every = list(self.standings.values())
        urgency = State.RUNNING, State.QUEUED, State.FINISHED
        shown = {each.task.id for each in sorted(every, key=lambda each: urgency.index(each.state))[:most]}
        return [each.row(now) for each in every if each.task.id in shown]

    @property
    def tally(self) -> str:
        states = Counter(each.state for each in self.standings.values())
        return ", ".join(f"{states[state]} {state}" for state in State)
