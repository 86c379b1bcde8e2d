"""Tells a submitter what the repository's own files did to the task."""

import os

from taskcell.core.text import one_line
from taskcell.run.project.file import NAMES
from taskcell_api.cli.terminal import Terminal
from taskcell_api.client import TaskView


def announce_project_files(task: TaskView, terminal: Terminal) -> None:
    base = task.base
    for path, keys in base.described.items():
        if keys:
            terminal.note(f"{one_line(path)} gives {', '.join(keys)}")
    clone = os.fsdecode((base.checkout or base.repository).encode())
    if task.spec.ignore_project_file or not os.path.isabs(clone) or base.described.keys() & NAMES:
        return
    if name := next((name for name in NAMES if os.path.lexists(os.path.join(clone, name))), None):
        terminal.warn(f"{name} is not used, because commit {base.commit[:12]} lacks it. Commit it first.")
