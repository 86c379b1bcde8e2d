"""The commands that build on an ended task's log."""

import argparse

from taskcell_api.cli.grammar.shared import EXIT_CODES, Commands, add_model
from taskcell_api.cli.grammar.tasks import add_bounds, add_ending, add_steps, add_verdict
from taskcell_api.cli.parser import Parser, text

_INHERITED = "The repository, base, checks, model and policy are that task's, and a flag replaces its part."
_REPLAY_EPILOG = """\
Its tools run again, under that task's policy. No model is called, no check runs, and nothing is delivered.
exit codes: 0 it matched; 3 it diverged, or could not finish; 2 bad input; 1 anything else"""


def add_follow_ups(command: Commands) -> None:
    summary = "continue a task's conversation in a new VM, and update its branch and pull request"
    resume = command("resume", "submitting.follow_ups:resume", summary, of_task=True)
    _continuation(resume, 'taskcell resume ID "nearly: now also handle the empty case"')

    summary = "continue from one of a task's turns, on a branch of its own"
    fork = command("fork", "submitting.follow_ups:fork", summary, of_task=True)
    meaning = "the last turn to keep, as `taskcell turns` numbers them (default: the latest)"
    fork.add_argument("--turn", metavar="N", type=int, help=meaning)
    _continuation(fork, 'taskcell fork ID --turn 1 "use a generator instead"')

    command("turns", "submitting.follow_ups:turns", "list the turns that a fork can start from", of_task=True)

    summary = "run a task again from its logged model responses, with no key, and say where it diverged"
    replay = command("replay", "submitting.follow_ups:replay", summary, of_task=True)
    replay.usage, replay.epilog = "%(prog)s ID [options]", _REPLAY_EPILOG
    _clone(replay)
    add_bounds(replay)
    add_ending(replay.add_argument_group("the result"))


def _continuation(parser: Parser, example: str) -> None:
    parser.usage = "%(prog)s ID PROMPT [options]"
    parser.epilog = f"example:\n  {example}\n\n{_INHERITED}\n{EXIT_CODES}"
    parser.add_argument("prompt", metavar="PROMPT", type=text, help="what the agent should do next")
    _clone(parser)

    task = parser.add_argument_group("the task")
    add_steps(task)
    task.add_argument("--report", action=argparse.BooleanOptionalAction, help="ask for a report, or a change")
    meaning = "further tries for dsh when checks fail"
    add_verdict(parser).add_argument("--retries", metavar="N", type=int, help=meaning)

    agent = parser.add_argument_group("the agent")
    add_model(agent, "another model takes the conversation over")
    agent.add_argument("--command", metavar="CMD", type=text, help="run this on the earlier change instead")
    add_bounds(parser)

    result = parser.add_argument_group("the result")
    result.add_argument(
        "--draft", action=argparse.BooleanOptionalAction, help="deliver it as a draft, or not"
    )
    add_ending(result)


def _clone(parser: Parser) -> None:
    parser.set_defaults(file=None)
    meaning = "where the repository is now, if it has moved or was sent from another machine"
    parser.add_argument("--repo", metavar="PATH|URL", type=text, help=meaning)
