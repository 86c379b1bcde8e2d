"""The commands for projects, and for what each keeps: secrets and webhooks."""

import argparse
from pathlib import Path
from typing import Any

from taskcell_api.cli.grammar.shared import Commands, add_project
from taskcell_api.cli.parser import Parser, text

_SETTINGS_EPILOG = """\
examples:
  taskcell project create web --max-runs 8 --repository https://github.com/acme
  taskcell project set web --max-runs none --separate-approver

A quota counts what the project's runs hold at one time. `none` lifts a quota, or empties a list.
A repeatable flag replaces its whole list."""
_SECRET_EPILOG = """\
examples:
  taskcell secret set GITHUB_TOKEN --host github.com --host api.github.com
  printenv DEEPSEEK_API_KEY | taskcell secret set DEEPSEEK_API_KEY --host api.deepseek.com

The value comes from stdin, or from a hidden prompt on a terminal. No command shows it again."""


def add_projects(command: Commands) -> None:
    _project(Commands(command("project", None, "make projects, and set their quotas and rules")))
    _secret(Commands(command("secret", None, "store the keys and secrets that a project's tasks use")))
    _webhook(Commands(command("webhook", None, "send finished runs and waiting approvals to a URL")))


def _project(command: Commands) -> None:
    command("list", "project.projects:list_projects", "list projects and their quotas")
    show = command("show", "project.projects:show", "print a project's settings, as a file for `project set`")
    show.add_argument("name", metavar="NAME", nargs="?", type=text, help="default: your own")
    _settings(command("create", "project.projects:create", "make a project"))
    _settings(command("set", "project.projects:change", "change some of a project's settings"))


def _settings(parser: Parser) -> None:
    parser.epilog = _SETTINGS_EPILOG
    many: dict[str, Any] = {"type": text, "action": "append"}
    switch: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
    parser.add_argument("name", metavar="NAME", type=text, help="the project")
    parser.add_argument(
        "-f", "--file", metavar="FILE", type=Path, help="settings as `project show` prints them; flags win"
    )

    add = parser.add_argument_group("its share of the fleet").add_argument
    add("--priority", metavar="N", type=int, help="-100 to 100; a higher project's tasks start first")
    add("--max-runs", metavar="N", type=_count, help="runs at once")
    add("--max-cpus", metavar="N", type=_count, help="CPUs of its VMs")
    add("--max-memory", metavar="SIZE", type=text, help="memory of its VMs")
    add("--max-queued", metavar="N", type=int, help="tasks that wait")
    add("--max-rate", metavar="N", type=int, help="requests a second, from one member to one API node")

    add = parser.add_argument_group("what its members may do").add_argument
    add("--separate-approver", help="nobody approves or accepts their own task", **switch)
    add("--stored-policies-only", help="a task must name a stored policy", **switch)
    add("--repository", dest="repositories", metavar="URL", help="a forge, owner or repository", **many)
    add("--image", dest="images", metavar="REGISTRY[/NAME]", help="where images may come from", **many)
    add("--model-url", dest="model_urls", metavar="URL", help="one that tasks may name", **many)
    add("--service", dest="services", metavar="HOST:PORT", help="one that a rule's `to` may name", **many)


def _count(argument: str) -> int | str:
    try:
        return argument if argument == "none" else int(argument)
    except ValueError:
        raise argparse.ArgumentTypeError("give a whole number, or none") from None


def _secret(command: Commands) -> None:
    store = command(
        "set", "project.secrets:set_secret", "store or replace a secret, for the hosts that it may go to"
    )
    store.epilog = _SECRET_EPILOG
    store.passes_through = "strays"  # which an error must not quote, since one may be the value
    listing = command("list", "project.secrets:list_secrets", "list the secrets' names and hosts")
    remove = command("rm", "project.secrets:remove", "erase a secret")
    for parser in (store, remove):
        parser.add_argument("name", metavar="NAME", type=text, help="the variable that it stands in for")
    add = store.add_argument
    add("--host", metavar="HOST[:PORT]", type=text, action="append", required=True, help="repeatable")
    add("--plaintext", action="store_true", help="it may go to them over http too")
    add_project(store, listing, remove)


def _webhook(command: Commands) -> None:
    add = command("add", "project.webhooks:add", "add a webhook, and print its signing secret this once")
    add.add_argument("url", metavar="URL", type=text, help="where the events are posted")
    events = ("run.finished", "approval.waiting")
    add.add_argument("--event", choices=events, action="append", help="repeatable (default: both)")
    add_project(add, command("list", "project.webhooks:list_webhooks", "list the webhooks"))
    deliveries = command(
        "deliveries", "project.webhooks:deliveries", "list what was sent to a webhook, newest first"
    )
    deliveries.add_argument("--all", action="store_true", help="not only the newest (always so with --json)")
    for parser in (deliveries, command("rm", "project.webhooks:remove", "send a webhook nothing more")):
        parser.add_argument("id", metavar="ID", type=text, help="as `taskcell webhook list` names it")
