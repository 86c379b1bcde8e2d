"""What Ctrl-C does to the tasks that this command submitted."""

import signal
import threading
from typing import Self

from taskcell.core.errors import TaskcellError
from taskcell_api.cli.terminal import Terminal
from taskcell_api.client import Client

_LAST_CHANCE = 2.0  # seconds that a leaving command gives its request to cancel


class CancelOnInterrupt:
    """The first Ctrl-C cancels them, and the second raises `KeyboardInterrupt`.

    The first raises nothing, so it can lose neither the answer to the submission nor a log entry.
    """

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._tasks: tuple[str, ...] = ()
        self._submitted = threading.Event()
        self._canceller = threading.Thread(target=self._cancel, daemon=True)
        self.pressed = False

    def __enter__(self) -> Self:
        self._previous = signal.signal(signal.SIGINT, self._on_interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        signal.signal(signal.SIGINT, self._previous)
        self._submitted.set()
        if self._canceller.is_alive():
            self._canceller.join(_LAST_CHANCE)

    def submitted(self, *tasks: str) -> None:
        self._tasks = tasks
        self._submitted.set()

    def _on_interrupt(self, *_: object) -> None:
        if self.pressed:
            raise KeyboardInterrupt
        self.pressed = True
        self._canceller.start()

    def _cancel(self) -> None:
        self._terminal.note("\nCancelling, and waiting for the bundle. Ctrl-C again leaves now.", "warning")
        self._submitted.wait()
        if not self._tasks:
            return
        with Client.from_environment() as client:  # the command's own is busy following the log
            for task in reversed(self._tasks):  # the queued first, so that none starts a VM
                try:
                    client.cancel(task)
                except TaskcellError as error:
                    self._terminal.warn(f"task {task} was not cancelled: {error}")
