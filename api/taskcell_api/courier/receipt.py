"""What this home keeps of a fleet's task: where it came from, and its bundle."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from taskcell.core.errors import TaskcellError
from taskcell.core.home import Home
from taskcell.core.ids import ID
from taskcell.core.task import Base
from taskcell.core.value import Value
from taskcell.fleet.views import TaskView
from taskcell.proof.files import write_durably


class Receipt(Value):
    start: Base  # as it was pinned in the user's repository; of a reprove task, its branch's tip
    # Each lands once, so a branch that the user has deleted or moved stays so.
    landed: Literal["verdict", "acceptance"] | None = None


@dataclass(frozen=True)
class TaskFolder:
    """It goes by the id alone, since a fleet may answer at several addresses."""

    path: Path

    @staticmethod
    def prepare(home: Home) -> Path:
        parent = home.root / "fetched"
        with _writing(parent):
            home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            parent.mkdir(mode=0o700, exist_ok=True)
        return parent

    @classmethod
    @contextmanager
    def locked(cls, home: Home, task: TaskView) -> Iterator[Self]:
        """Several commands may wait for one task."""
        if not re.fullmatch(ID, task.id):
            raise TaskcellError("the server gave a task an id that no task has; check TASKCELL_URL")
        folder = cls.prepare(home) / task.id
        with _writing(folder):
            folder.mkdir(exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield cls(folder)
            finally:
                os.close(descriptor)

    @property
    def bundle(self) -> Path:
        """Whole and verified, if it is there."""
        return self.path / "bundle"

    def receipt(self) -> Receipt | None:
        """None unless the task was sent from a repository here."""
        path = self.path / "receipt.json"
        try:
            return Receipt.model_validate_json(path.read_bytes(), extra="ignore")
        except FileNotFoundError:
            return None
        except ValidationError:
            raise TaskcellError(f"{path} is damaged; remove it, and fetch the branch by hand") from None

    def keep(self, receipt: Receipt) -> None:
        write_durably(self.path / "receipt.json", receipt.model_dump_json().encode())


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TaskcellError(
            f"cannot write to {folder}: {error.strerror}; free some room, or choose another TASKCELL_HOME"
        ) from None
