"""`taskcell worker`, with the fast lane's driver."""

import sys

from taskcell_api.startup import start_quickly

if __name__ == "__main__":
    start_quickly()

    from taskcell_api.cli import grammar
    from taskcell_api.cli.fleet import nodes
    from taskcell_api.cli.terminal import Terminal
    from tests.support.namespaces import NamespaceDriver

    sys.exit(nodes.worker(grammar.taskcell().parse(sys.argv[1:]), Terminal(as_json=False), NamespaceDriver()))
