"""`taskcell sandbox exec`."""

import os
import re
import signal
import termios
import threading
import tty
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from queue import SimpleQueue

from taskcell.core import visits
from taskcell.core.errors import BadInput
from taskcell.core.text import HeadAndTail, one_line
from taskcell_api.cli.parser import text
from taskcell_api.cli.sandbox import stdio
from taskcell_api.cli.server import connect
from taskcell_api.cli.terminal import Terminal
from taskcell_api.sandboxes.pipe import CHUNK
from taskcell_api.sandboxes.process import Process
from taskcell_api.sandboxes.sandbox import MAX_OUTPUT


def execute(arguments: Namespace, terminal: Terminal) -> int:
    command, env = _command(arguments), _environment(arguments.env)
    screen = _screen() if arguments.tty else None
    with ExitStack() as stack:
        sandbox = stack.enter_context(connect(terminal)).sandboxes.get(arguments.id)
        process = stack.enter_context(sandbox.start(command, cwd=arguments.cwd, env=env, terminal=screen))
        stack.enter_context(_passing_signals(process, resizes=arguments.tty))
        if arguments.tty and os.isatty(stdio.STDIN):
            stack.enter_context(_raw_keyboard())
        process.feed(iter(partial(stdio.read, CHUNK), b""))
        if terminal.as_json:
            return _capture(process, terminal)
        stdout = stack.enter_context(stdio.output(stdio.STDOUT, raw=arguments.tty))
        return process.wait(stdout, stack.enter_context(stdio.output(stdio.STDERR)))


def _command(arguments: Namespace) -> str | Sequence[str] | None:
    loose: list[str] = arguments.before_dashes
    try:
        words = [text(word) for word in arguments.words]
    except ArgumentTypeError as error:
        arguments.parser.error(f"the command cannot be sent: {error}")
    if not loose:
        return words or None
    if loose[0].startswith("-"):
        arguments.parser.error(f"there is no flag {loose[0]}; put the command's own after --")
    if len(words) > 1:
        arguments.parser.error("put -- before a program and its arguments, or quotes around a shell line")
    return words[0]


def _environment(settings: Sequence[str]) -> dict[str, str]:
    for setting in settings:
        if not re.match(r"[^=]+=", setting):
            raise BadInput(f"--env {one_line(setting, 40)} has no value; write it as NAME=VALUE")
    return dict(setting.split("=", 1) for setting in settings)


def _screen() -> visits.Terminal:
    term = os.environ.get("TERM", "")
    fields: dict[str, object] = {"term": term} if re.fullmatch(r"[\w.+-]{1,64}", term, re.ASCII) else {}
    for descriptor in (stdio.STDIN, stdio.STDOUT, stdio.STDERR):
        with suppress(OSError, ValueError):  # no terminal, or one that does not know its size
            columns, rows = os.get_terminal_size(descriptor)
            return visits.Terminal.model_validate({**fields, "rows": rows, "columns": columns})
    return visits.Terminal.model_validate(fields)


def _capture(process: Process, terminal: Terminal) -> int:
    kept = {"stdout": HeadAndTail(MAX_OUTPUT), "stderr": HeadAndTail(MAX_OUTPUT)}
    code = process.wait(kept["stdout"].add, kept["stderr"].add)
    terminal.answer(
        {"exit_code": code} | {name: bytes(each).decode(errors="replace") for name, each in kept.items()}
    )
    return code


@contextmanager
def _passing_signals(process: Process, *, resizes: bool) -> Iterator[None]:
    """Ctrl-C goes to the command. SIGTERM ends this process in good order, and so kills it."""
    caught: SimpleQueue[int] = SimpleQueue()  # a handler may interrupt code that holds the pipe's locks

    def pass_on() -> None:
        while number := caught.get():
            if number == signal.SIGWINCH:
                screen = _screen()
                process.resize(screen.rows, screen.columns)
            else:
                process.signal(number)

    def handle(number: int, _: object) -> None:
        if number == signal.SIGTERM:
            raise SystemExit(128 + number)
        caught.put(number)

    threading.Thread(target=pass_on, name="signals", daemon=True).start()
    numbers = (signal.SIGINT, signal.SIGTERM, *([signal.SIGWINCH] if resizes else []))
    previous = {number: signal.signal(number, handle) for number in numbers}
    if resizes:
        caught.put(signal.SIGWINCH)  # the window may have changed while the command was starting
    try:
        yield
    finally:
        caught.put(0)
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def _raw_keyboard() -> Iterator[None]:
    before = termios.tcgetattr(stdio.STDIN)
    tty.setraw(stdio.STDIN, termios.TCSADRAIN)
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal may have hung up
            # Drops unread input, which may be the terminal's answers to the guest, meant for the next shell.
            termios.tcsetattr(stdio.STDIN, termios.TCSAFLUSH, before)
