"""Runs one command, and turns every way in which it can end into an exit code."""

import contextlib
import importlib
import itertools
import os
from collections.abc import Sequence

from taskcell.core import errors
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.parser import Parser, Shown, UsageError
from taskcell_api.cli.terminal import Terminal


def dispatch(parser: Parser, argv: Sequence[str]) -> int:
    # Read before parsing, so that a mistake in the arguments is reported as JSON too.
    terminal = Terminal(as_json="--json" in itertools.takewhile(lambda word: word != "--", argv))
    try:
        return int(_run(parser, argv, terminal))
    except BrokenPipeError:
        return int(Exit.ERROR)
    except KeyboardInterrupt as interrupt:
        return _fail(terminal, "interrupted", str(interrupt) or "Interrupted.", Exit.ERROR)
    except UsageError as error:
        return _fail(terminal, "bad_input", str(error), Exit.BAD_INPUT)
    except Exception as error:
        if os.environ.get("TASKCELL_DEBUG"):
            raise
        return _fail(terminal, *_classify(error))


def _run(parser: Parser, argv: Sequence[str], terminal: Terminal) -> int:
    try:
        arguments = parser.parse(argv)
    except Shown as shown:
        terminal.say(shown.text)
        terminal.answer({shown.subject: shown.text})
        return Exit.OK
    module, _, function = arguments.handler.partition(":")
    handler = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    return int(handler(arguments, terminal))


def _classify(error: Exception) -> tuple[str, str, Exit]:
    if isinstance(error, errors.NotFound):
        return "not_found", str(error), Exit.BAD_INPUT
    if isinstance(error, errors.Conflict):
        return "conflict", str(error), Exit.BAD_INPUT
    if isinstance(error, errors.BadInput):
        return "bad_input", str(error), Exit.BAD_INPUT
    if isinstance(error, errors.TaskcellError):
        return "failed", str(error), Exit.ERROR
    if isinstance(error, OSError) and error.strerror:
        return (
            "failed",
            f"{error.filename}: {error.strerror}" if error.filename else error.strerror,
            Exit.ERROR,
        )
    advice = "This is a bug in taskcell. To report it, run again with TASKCELL_DEBUG=1 for the details."
    return "internal", f"{type(error).__name__}: {error}\n{advice}", Exit.ERROR


def _fail(terminal: Terminal, code: str, message: str, exit_code: Exit) -> int:
    terminal.note(f"\n{message}" if code == "interrupted" else "error: " + message.replace("\n", "\n       "))
    with contextlib.suppress(OSError):
        terminal.answer({"error": {"code": code, "message": message}})
    return int(exit_code)
