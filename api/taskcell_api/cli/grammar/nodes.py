"""The commands that make a machine a node of a fleet."""

from taskcell_api.cli.grammar.shared import Commands
from taskcell_api.cli.parser import text


def add_nodes(command: Commands) -> None:
    fleet = Commands(command("fleet", None, "start a fleet of many machines"))
    init = fleet(
        "init",
        "fleet.nodes:init",
        "write this home's fleet settings, make the tables, and print an admin's token",
    )
    init.add_argument(
        "--database", metavar="URL", type=text, help="postgresql://USER@HOST/NAME; see PGPASSWORD"
    )
    init.add_argument("--bucket", metavar="s3://NAME/PREFIX", type=text, help="for bundles, uploads, images")
    init.add_argument("--endpoint", metavar="URL", type=text, help="the S3 server, if it is not AWS")
    init.add_argument("--region", type=text, help="the bucket's region")
    init.add_argument("--admin", metavar="NAME", type=text, default="admin", help="whose token it is")

    serve = command("serve", "fleet.nodes:serve", "run one of a fleet's API nodes, in the foreground")
    serve.add_argument(
        "--listen", metavar="HOST:PORT", type=text, default="127.0.0.1:7400", help="default: %(default)s"
    )
    serve.add_argument("--tls-cert", metavar="FILE", type=text, help="a PEM certificate chain")
    serve.add_argument("--tls-key", metavar="FILE", type=text, help="its private key")
    serve.add_argument(
        "--insecure-http",
        action="store_true",
        help="serve plain HTTP beyond loopback, behind a proxy that ends TLS",
    )

    worker = command("worker", "fleet.nodes:worker", "run a fleet's tasks on this machine, in the foreground")
    worker.add_argument("--name", type=text, help="default: the machine's")
    worker.add_argument(
        "--listen",
        metavar="HOST:PORT",
        type=text,
        default="0.0.0.0:7401",
        help="for API nodes; default: %(default)s",
    )
    worker.add_argument(
        "--advertise",
        metavar="HOST",
        type=text,
        help="where API nodes reach it; default: as the database sees it",
    )
    worker.add_argument("--cpus", metavar="N", type=int, help="guests' CPUs in all; default: 4 for each core")
    worker.add_argument("--memory", metavar="SIZE", type=text, help="default: 90%% of the machine's")
    worker.add_argument("--disk", metavar="SIZE", type=text, help="default: 80%% of what is free")
    worker.add_argument(
        "--runs", metavar="N", type=int, help="at once, sandboxes aside; default: as many as fit"
    )
    worker.add_argument(
        "--pool", metavar="N", type=int, help="VMs to keep ready; default: TASKCELL_POOL, or else none"
    )
