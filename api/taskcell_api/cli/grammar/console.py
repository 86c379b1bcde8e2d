"""The command that opens the web console."""

from taskcell_api.cli.grammar.shared import Commands

_EPILOG = """\
The model keys and forge tokens in your environment stay with the session, on the server, so that
the console can submit and accept without asking for them.

a local server's console, from another machine:
  ssh -L 8400:127.0.0.1:8400 HOST
  taskcell console --port 8400 --print-url"""


def add_console(command: Commands) -> None:
    parser = command("console", "console:console", "open the web console in a browser, signed in")
    parser.epilog = _EPILOG
    parser.add_argument("--print-url", action="store_true", help="print the one-use link, and open nothing")
    parser.add_argument("--port", metavar="N", type=int, help="serve a local console on 127.0.0.1:N")
