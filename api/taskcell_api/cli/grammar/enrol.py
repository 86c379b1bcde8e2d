"""`taskcell host add`."""

from taskcell_api.cli.grammar.shared import Commands
from taskcell_api.cli.parser import text

_EPILOG = """\
Run it on a node of the fleet: the new worker gets this home's fleet.yaml, fleet key and config.yaml.
Run it again to upgrade. The machine needs Debian or Ubuntu, and root or sudo without a password.

example:
  PGPASSWORD=... taskcell host add admin@10.0.1.7 --env PGPASSWORD"""


def add_enrol(subcommands: Commands) -> None:
    parser = subcommands(
        "add", "fleet.enrol:add", "install a worker on another machine over SSH, or upgrade it"
    )
    parser.epilog = _EPILOG
    parser.add_argument("destination", metavar="USER@MACHINE", type=text, help="where to log in")

    add = parser.add_argument_group("the login").add_argument
    add("--port", metavar="N", type=int, default=22, help="the machine's SSH port (default: 22)")
    add("--identity", metavar="FILE", help="a private key (default: ssh-agent's keys, then ~/.ssh/id_*)")
    add("--known-hosts", metavar="FILE", help="lists the machine's host key (default: ssh's own files)")
    add("--fingerprint", metavar="SHA256:...", type=text, help="the machine's host key, in place of a file")

    add = parser.add_argument_group("the installation").add_argument
    add("--wheel", metavar="FILE", help="a wheel of this version (default: made from this installation)")
    add("--env", metavar="NAME", action="append", help="give the worker this variable of yours; repeatable")
    add("--prefix", metavar="DIR", type=text, help="put opt/, etc/ and var/ here; needs --no-systemd")
    add("--no-packages", action="store_true", help="install no system packages: they are there already")
    add("--no-systemd", action="store_true", help="start a plain process, which nothing restarts")
    add("--wait", metavar="TIME", type=text, default="20m", help="for the worker to enrol (default: 20m)")

    add = parser.add_argument_group("passed to `taskcell worker`").add_argument
    add("--name", type=text, help="its name in the fleet (default: the machine's hostname)")
    add("--listen", metavar="HOST:PORT", type=text, help="where it listens for API nodes")
    add("--advertise", metavar="HOST", type=text, help="the address at which API nodes reach it")
    add("--cpus", metavar="N", type=int, help="the CPUs that its VMs may reserve")
    add("--memory", metavar="SIZE", type=text, help="the memory that they may reserve")
    add("--disk", metavar="SIZE", type=text, help="the disk space that they may reserve")
    add("--runs", metavar="N", type=int, help="the most runs at once")
    add("--pool", metavar="N", type=int, help="the VMs that it keeps ready")
