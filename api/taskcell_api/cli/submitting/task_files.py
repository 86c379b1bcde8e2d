"""A task file with a `tasks:` list, as the submissions that it stands for."""

import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from taskcell.core.documents.lists import ListForm, read_one_or_many
from taskcell.core.errors import BadInput, TaskcellError
from taskcell.fleet.views import MAX_BATCH
from taskcell_api.cli.submitting.submission import Submission, TaskFile, flags_of, submission_of

_FORM = ListForm("tasks", MAX_BATCH, short="prompt", shared_only=("out", "detach", "json"))


@dataclass(frozen=True)
class TaskList:
    file: Path
    submissions: tuple[Submission, ...]
    lines: tuple[int, ...]

    @contextmanager
    def naming_lines(self) -> Iterator[None]:
        """The API names a task that it refuses by its place in the list."""
        try:
            yield
        except TaskcellError as error:
            if refused := re.fullmatch(r"(?s)tasks\[([0-9]+)\]: (.*)", str(error)):
                where = f"{self.file}, line {self.lines[int(refused[1])]}"
                error.args = (f"{where}: {refused[2]}\nNo task was started.",)
            raise


def read_task_file(file: Path, arguments: Namespace) -> Submission | TaskList:
    flags = flags_of(arguments)
    listed = read_one_or_many(TaskFile, file, flags, _FORM)
    if isinstance(listed, TaskFile):
        return submission_of(listed, file, flags)
    if "prompt" in flags:
        raise BadInput(f"{file} lists tasks, and that prompt would replace all of theirs; leave it out")
    submissions = []
    keys: dict[str, int] = {}
    for number, item in enumerate(listed, 1):
        try:
            submission = submission_of(item.value, file, flags)
        except BadInput as error:
            raise BadInput(f"{file}, line {item.line}: {error}") from None
        key = submission.idempotency_key
        if key and ("idempotency_key" in flags or "idempotency_key" not in item.own):
            submission = replace(submission, idempotency_key=(key := f"{key}.{number}"))
        if key and keys.setdefault(key, number) != number:
            first = listed[keys[key] - 1].line
            raise BadInput(f"{file}, line {item.line}: the task on line {first} has that idempotency-key too")
        submissions.append(submission)
    return TaskList(file, tuple(submissions), tuple(item.line for item in listed))
