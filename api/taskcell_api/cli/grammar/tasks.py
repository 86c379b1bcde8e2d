"""The commands that start a task, and the one that delivers an unproven change.

A flag that is left out stays None, so that a task file's key or an earlier task can stand in for it.
"""

import argparse
from pathlib import Path
from typing import Any

from taskcell_api.cli.grammar.shared import EXIT_CODES, Commands, add_model, add_yes
from taskcell_api.cli.parser import Parser, text

_SUBMIT_EPILOG = f"""\
examples:
  submit-task "fix the failing test" --repo . --check "python3 -m pytest -q"
  submit-task --repo . --command "sed -i s/colour/color/ *.py" --check "make test"
  submit-task "how are retries handled?" --repo . --report

The model's key comes from DEEPSEEK_API_KEY, ANTHROPIC_API_KEY or OPENAI_API_KEY.
Ctrl-C cancels the task and waits for its bundle; a second Ctrl-C leaves at once.
{EXIT_CODES}"""
_REPROVE_EPILOG = f"""\
examples:
  taskcell reprove TASK
  taskcell reprove --repo . --ref feature --target main --check "make test"

With TASK, the repository, branch, checks and policy are that task's, and a flag replaces its part.
{EXIT_CODES}"""
_MANY: dict[str, Any] = {"type": text, "action": "append"}
_SWITCH: dict[str, Any] = {"action": "store_true", "default": None}


def add_submit(parser: Parser) -> None:
    parser.set_defaults(handler="submitting.submit:submit", reprove=None)
    parser.usage = "%(prog)s [PROMPT] [-f TASK.yaml] --repo PATH|URL [--check CMD]... [options]"
    parser.epilog = _SUBMIT_EPILOG

    task = parser.add_argument_group("the task")
    add = task.add_argument
    add("prompt", metavar="PROMPT", nargs="?", type=text, help="what the agent should do")
    add(
        "-f",
        "--file",
        metavar="TASK.yaml",
        type=Path,
        help="these flags as keys, or a `tasks:` list; flags win",
    )
    add_repository(task)
    add("--ref", type=text, help="the branch, tag or commit to start from (default: HEAD)")
    add_steps(task)
    add("--report", help="ask for a report instead of a change", **_SWITCH)

    add = add_verdict(parser).add_argument
    add("--retries", metavar="N", type=int, help="further tries for dsh when checks fail (default: 2)")
    add("--attempts", metavar="N", type=int, help="up to 8 agents at once; the smallest proven change wins")

    agent = parser.add_argument_group("the agent")
    add_model(agent, "PROVIDER is deepseek (the default), anthropic or openai")
    agent.add_argument("--command", metavar="CMD", type=text, help="run this instead of dsh; needs no key")
    add_bounds(parser)

    add = parser.add_argument_group("the queue").add_argument
    add(
        "--priority",
        metavar="N",
        type=int,
        help="-100 to 100; higher starts first within the project (default: 0)",
    )
    add("--idempotency-key", metavar="KEY", type=text, help="a repeat with the same key gives the same task")

    result = parser.add_argument_group("the result")
    add_delivery(result)
    add_ending(result)


def add_review(command: Commands) -> None:
    summary = "deliver a change that needs review, as your decision and not as a proof"
    accept = command("accept", "oversight.accept:accept", summary, of_task=True)
    accept.add_argument("--note", metavar="TEXT", type=text, help="why; it is signed and published too")
    add_yes(accept)
    _reprove(
        command(
            "reprove", "submitting.reprove:reprove", "check and sign a branch as it stands, with no agent"
        )
    )


def _reprove(parser: Parser) -> None:
    parser.usage = "%(prog)s (TASK | --repo PATH|URL --ref BRANCH --target BRANCH --check CMD...) [options]"
    parser.epilog = _REPROVE_EPILOG
    parser.set_defaults(reprove=True, file=None)

    task = parser.add_argument_group("the branch")
    add = task.add_argument
    add("task", metavar="TASK", nargs="?", type=text, help="an earlier task, whose branch has changed")
    add_repository(task)
    add("--ref", metavar="BRANCH", type=text, help="the branch whose tip is checked; it is never moved")
    add("--target", metavar="BRANCH", type=text, help="the branch that it is to be merged into")
    add_steps(task)
    add_verdict(parser)
    add_bounds(parser)
    add_ending(parser.add_argument_group("the result"))


def add_repository(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--repo", metavar="PATH|URL", type=text, help="the git repository; its work tree is never touched")
    add("--forge", metavar="KIND", type=text, help="github, gitlab or gitea, if the host's name does not say")


def add_steps(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--ignore-project-file", help="read neither taskcell.yaml nor devcontainer.json", **_SWITCH)
    add("--image", metavar="REF", type=text, help="an OCI image, or the name of one of the project's")
    add("--env", metavar="NAME=VALUE", help="for every command in the VMs; never a secret", **_MANY)
    add("--service", metavar="NAME", dest="services", help="postgres or redis, in every VM", **_MANY)
    add("--prepare", metavar="CMD", type=text, help="installs system packages, as root; its result is cached")
    add("--setup", metavar="CMD", type=text, help="runs first, in every VM")
    add("--cache", metavar="HOW", type=text, help="use (default), refresh or skip what earlier setups left")
    add("--check", metavar="CMD", help="must pass in a fresh VM; repeatable", **_MANY)


def add_verdict(parser: Parser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("the verdict")
    add = group.add_argument
    add("--may-change", metavar="GLOB", help="tests or protected files that the task may edit", **_MANY)
    add("--known-failure", metavar="TEST", help="a test that may go on failing as on the base", **_MANY)
    add("--junit", metavar="GLOB", help="where the checks write JUnit XML", **_MANY)
    add("--reruns", metavar="N", type=int, help="run a failed check up to N more times (default: 0)")
    return group


def add_bounds(parser: Parser, timeout: str = "30m") -> argparse._ArgumentGroup:
    group = parser.add_argument_group("the policy")
    add = group.add_argument
    add("--policy", metavar="FILE", type=text, help="network and tool rules, secrets, file mode and limits")
    add("--stored-policy", metavar="NAME", type=text, help="one of the project's, in place of --policy")
    add("--allow", metavar="HOST[:PORT]", help="or registry:pip; repeatable", **_MANY)
    add("--allow-project-hosts", help="allow the hosts that taskcell.yaml asks for", **_SWITCH)
    add("--never-ask", help="refuse at once what the policy would ask about", **_SWITCH)
    add("--timeout", metavar=timeout, type=text, help=f"stop it after this long (default: {timeout})")
    return group


def add_delivery(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--deliver", metavar="branch|pr", type=text, help="default: branch for a path, pr for a URL")
    add("--target", metavar="BRANCH", type=text, help="of the pull request (default: where the task started)")
    add("--draft", help="open a draft, even if the run needs review", **_SWITCH)
    add("--author", metavar="'NAME <EMAIL>'", type=text, help="the commit's author")


def add_ending(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--out", metavar="DIR", type=text, help="copy the bundle into this new or empty folder")
    add("--detach", help="print the task's id and leave it running", **_SWITCH)
