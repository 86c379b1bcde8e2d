"""The commands by which people steer tasks: approvals, policies and tokens."""

from pathlib import Path

from taskcell_api.cli.grammar.shared import Commands, add_project, add_yes
from taskcell_api.cli.parser import Parser, text


def add_oversight(command: Commands) -> None:
    _approvals(command)
    _policy(Commands(command("policy", None, "show or change a task's policy, store one, or try one out")))
    _token(Commands(command("token", None, "make, list and revoke the tokens that say who may do what")))
    command("whoami", "project.tokens:whoami", "say whom the server takes you for, and what you may do")


def _approvals(command: Commands) -> None:
    listing = command(
        "approvals", "oversight.approvals:list_approvals", "list the actions that wait for an answer"
    )
    listing.add_argument("task", metavar="TASK", nargs="?", type=text, help="only those of this task")
    approve = command("approve", "oversight.approvals:approve", "allow a held action, once")
    approve.add_argument("--for-task", action="store_true", help="and from now on, as a new policy version")
    for parser in (approve, command("reject", "oversight.approvals:reject", "refuse a held action")):
        parser.add_argument("id", metavar="ID", type=text, help="as `taskcell approvals` names it")
        add_yes(parser)


def _policy(command: Commands) -> None:
    command("show", "oversight.policies:show", "print a task's policy and its version", of_task=True)
    change = command("set", "oversight.policies:set_policy", "replace a running task's policy", of_task=True)
    change.add_argument("file", metavar="FILE", type=Path, help="the whole new policy")
    add_yes(change)
    _policy_check(
        command("check", "oversight.policy_check:check", "say what a policy would decide, and run nothing")
    )

    store = command(
        "store", "project.stored_policies:store", "keep a policy that tasks name with --stored-policy"
    )
    listing = command("list", "project.stored_policies:list_policies", "list the stored policies")
    get = command("get", "project.stored_policies:get", "print a stored policy")
    remove = command(
        "rm", "project.stored_policies:remove", "remove a stored policy; tasks that have it keep it"
    )
    for parser in (store, get, remove):
        parser.add_argument("name", metavar="NAME", type=text, help="the stored policy's name")
    store.add_argument("file", metavar="FILE", type=Path, help="the whole policy")
    add_project(store, listing, get, remove)


def _policy_check(parser: Parser) -> None:
    add = parser.add_argument
    add("subjects", metavar="URL|HOST[:PORT]", nargs="*", type=text, help="what a guest might reach for")
    add("--policy", metavar="FILE", type=Path, help="the policy file; it may also be the first argument")
    add("--allow", metavar="HOST[:PORT]", type=text, action="append", help="as for submit-task")
    add("--phase", choices=("setup", "agent", "check"), action="append", help="repeatable")
    add("--method", type=text, default="GET", help="for the URLs (default: GET)")
    add("--tool", metavar=("NAME", "ARGUMENT"), type=text, nargs=2, action="append", help="a tool call")


def _token(command: Commands) -> None:
    create = command("create", "project.tokens:create", "make a token, and print it this once")
    create.add_argument("name", metavar="NAME", type=text, help="who the log will say that its holder is")
    add = create.add_mutually_exclusive_group(required=True).add_argument
    add("--person", dest="kind", action="store_const", const="person", help="only a person can make one")
    add("--machine", dest="kind", action="store_const", const="machine", help="for a script or another agent")
    create.add_argument("--expires", metavar="30d", type=text, help="how long it lasts (default: 30d)")
    meaning = "submit, approve, read or admin; repeatable, or with commas (default: all of yours but admin)"
    create.add_argument("--scope", metavar="SCOPE", type=text, action="append", help=meaning)
    add_yes(create)
    add_project(create, command("list", "project.tokens:list_tokens", "list tokens, and how each was made"))
    revoke = command("revoke", "project.tokens:revoke", "refuse a token from now on, and those made with it")
    revoke.add_argument("id", metavar="ID", type=text, help="as `taskcell token list` names it")
