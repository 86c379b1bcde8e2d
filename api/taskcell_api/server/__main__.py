"""Runs the local server. If it cannot start, the last line that it prints is what its client reports."""

import argparse
import sys

from taskcell.core.errors import TaskcellError
from taskcell.core.home import Home
from taskcell.core.text import one_line
from taskcell_api.startup import start_quickly
from taskcell_api.transport.local_server import EXIT_ALREADY_SERVED

start_quickly()

from taskcell_api.server.local import AlreadyServed, serve_local  # noqa: E402

parser = argparse.ArgumentParser(prog="python -m taskcell_api.server", description="Serve in the foreground.")
parser.add_argument("--port", type=int, help="listen on this port of 127.0.0.1 too, for callers with a token")
port = parser.parse_args().port
if port is not None and not 0 <= port < 65536:
    parser.error("--port takes a number from 1 to 65535, or 0 for any free one")
try:
    serve_local(Home.from_environment(), port=port)
except TaskcellError as error:
    print(one_line(str(error), 600), file=sys.stderr)
    sys.exit(EXIT_ALREADY_SERVED if isinstance(error, AlreadyServed) else 1)
