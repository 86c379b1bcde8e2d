"""A task as one row of a list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

from taskcell.core.ids import task_of
from taskcell.core.remote import is_upload, is_url
from taskcell.core.text import one_line
from taskcell.fleet.operations.tasks import Tasks
from taskcell.fleet.search.views import Snippet
from taskcell.fleet.views import TaskView


@dataclass(frozen=True)
class Row:
    task: TaskView
    seconds: int | None  # since its first run started, so time in the queue does not count
    snippet: Snippet | None

    @property
    def title(self) -> str:
        return one_line(self.task.spec.title, 140)

    @property
    def repository(self) -> str:
        return one_line(short_name(self.task.base.repository), 40)

    @property
    def kind(self) -> str | None:
        """None for a plain task."""
        spec = self.task.spec
        if spec.parent:
            return f"{spec.parent.kind} of {spec.parent.task}"
        if spec.attempts > 1:
            return f"{spec.attempts} attempts"
        return "sandbox" if spec.sandbox else None

    @property
    def found(self) -> list[tuple[str, bool]]:
        """The snippet in pieces, each with whether it is a match."""
        if self.snippet is None:
            return []
        text = self.snippet.text
        cuts = [0, *(end for mark in self.snippet.marks for end in mark), len(text)]
        return [(text[start:end], place % 2 == 1) for place, (start, end) in enumerate(pairwise(cuts))]


async def rows_of(
    tasks: Tasks, project: str, views: Sequence[TaskView], snippets: Mapping[str, Snippet] | None = None
) -> list[Row]:
    starts: dict[str, datetime] = {}
    for run in await tasks.runs_of(project, [view.id for view in views]) if views else ():
        if run.started:
            task = task_of(run.id)
            starts[task] = min(run.started, starts.get(task, run.started))
    return [
        Row(view, _seconds(starts.get(view.id), view.finished), (snippets or {}).get(view.id))
        for view in views
    ]


def short_name(repository: str) -> str:
    """A URL's owner and name, or a folder's name."""
    if is_upload(repository):
        return f"upload {repository.removeprefix('upload:')[:8]}"
    return "/".join(repository.rstrip("/").split("/")[-2 if is_url(repository) else -1 :])


def _seconds(started: datetime | None, finished: datetime | None) -> int | None:
    if started is None:
        return None
    return max(0, round(((finished or datetime.now(UTC)) - started).total_seconds()))  # hosts' clocks differ
