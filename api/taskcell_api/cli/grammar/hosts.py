"""The commands that look after a fleet's workers and its storage."""

from taskcell_api.cli.grammar.enrol import add_enrol
from taskcell_api.cli.grammar.shared import Commands
from taskcell_api.cli.parser import text


def add_hosts(command: Commands) -> None:
    _host(Commands(command("host", None, "add, list, drain and remove a fleet's workers")))
    gc = command("gc", "fleet.gc:gc", "remove what is no longer needed, and name each thing removed")
    meaning = "bundles of this age too (default: the operator's retention; with none, every bundle stays)"
    gc.add_argument("--bundles-older-than", metavar="90d", type=text, help=meaning)
    gc.add_argument("--dry-run", action="store_true", help="name them, and remove nothing")


def _host(command: Commands) -> None:
    add_enrol(command)
    command("list", "fleet.hosts:list_hosts", "list the workers, and how full each is")
    drain = command("drain", "fleet.hosts:drain", "give a worker no more work, and let its runs end")
    drain.add_argument("--wait", action="store_true", help="return only when it has none left")
    resume = command("resume", "fleet.hosts:resume", "let a drained worker take work again")
    remove = command("remove", "fleet.hosts:remove", "take a stopped worker out of the fleet")
    meaning = "even if it is alive, and withdraw its keys, so that no bundle that it signed verifies"
    remove.add_argument("--distrust", action="store_true", help=meaning)
    for parser in (drain, resume, remove):
        parser.add_argument("host", metavar="HOST", type=text, help="as `taskcell host list` names it")
