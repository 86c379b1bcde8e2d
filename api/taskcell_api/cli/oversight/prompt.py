"""Asks about a watched task's held actions, on a thread of its own so that progress goes on."""

import termios
import threading
from collections import deque
from typing import Self

from taskcell.core.approvals import Approval, Choice
from taskcell.core.errors import NotFound, TaskcellError
from taskcell.core.events.approval import ApprovalAsked, ApprovalDecided
from taskcell.core.events.base import Event
from taskcell_api.cli import keyboard
from taskcell_api.cli.oversight import held
from taskcell_api.cli.terminal import Terminal
from taskcell_api.client import Client

_CHOICES: dict[str, Choice] = {"o": "once", "t": "task", "r": "reject"}
_CHOICES |= {choice: choice for choice in _CHOICES.values()}
_LEAVING = 2.0  # seconds that a leaving command gives the thread to put the terminal back


class Prompt:
    """Show it every headline of the task. It asks one question at a time, oldest first."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._unasked: deque[str] = deque()
        self._decided: set[str] = set()
        self._over = False
        self._news = threading.Condition()
        self._thread = threading.Thread(target=self._attend, name="prompt", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._news:
            self._over = True
            self._news.notify()
        self._thread.join(_LEAVING)

    def see(self, event: Event) -> None:
        with self._news:
            if isinstance(event, ApprovalAsked):
                self._unasked.append(event.approval.id)
                self._news.notify()
            elif isinstance(event, ApprovalDecided):
                self._decided.add(event.resolution.approval)

    def _attend(self) -> None:
        with Client.from_environment() as client:  # the command's own is busy following the log
            while (approval := self._next()) is not None:
                try:
                    # The log is read from its start, so only the server knows whether this still waits.
                    self._offer(client, client.approval(approval))
                except NotFound:
                    continue
                except TaskcellError as error:
                    self._terminal.warn(f"{error}\n`taskcell approvals` shows what waits for an answer.")

    def _next(self) -> str | None:
        with self._news:
            while True:
                self._news.wait_for(lambda: self._unasked or self._over)
                if self._over:
                    return None
                if (approval := self._unasked.popleft()) not in self._decided:
                    return approval

    def _offer(self, client: Client, approval: Approval) -> None:
        while self._stands(approval):
            if not keyboard.is_attended():
                self._terminal.note(f"{held.card(approval)}\n{held.commands(approval)}", "warning")
                return
            self._terminal.note(held.card(approval), "warning")
            try:
                typed = keyboard.ask(self._terminal, lambda: self._question(approval))
            except (EOFError, termios.error):
                self._terminal.note(held.commands(approval), "warning")
                return
            if typed in _CHOICES and self._answer(client, approval, _CHOICES[typed]):
                return

    def _answer(self, client: Client, approval: Approval, choice: Choice) -> bool:
        """False if another answer might still be taken."""
        try:
            client.answer(approval.id, choice, channel="prompt", prompted=True)
        except NotFound:
            self._terminal.warn(f"approval {approval.id} was settled before your answer arrived")
        except TaskcellError as error:
            self._terminal.warn(str(error))
            return False
        return True

    def _stands(self, approval: Approval) -> bool:
        return not self._over and approval.id not in self._decided and held.seconds_left(approval) > 0

    def _question(self, approval: Approval) -> str | None:
        if not self._stands(approval):
            return None
        return f"{approval.id} ({held.time_left(approval)}) allow [o]nce, for this [t]ask, or [r]eject?"
