"""Opens a link in the user's browser."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

from taskcell_api.socket_owner import TABLE, owner_of

_LAUNCH = 3.0  # seconds in which an opener that fails does so
_ARRIVAL = 30.0  # seconds for a browser to start


def open_in_browser(url: str, *, secret: bool) -> bool:
    """Every user can read a browser's arguments, so a `secret` link is handed over by a redirect."""
    if not (secret and TABLE.exists()):
        return _launch(url)
    with _Handover(url) as handover:
        return _launch(f"http://127.0.0.1:{handover.server_port}/") and handover.wait()


def _launch(url: str) -> bool:
    """Not by `webbrowser`, which waits for a $BROWSER to exit, and falls back on one that runs no scripts."""
    openers = os.environ.get("BROWSER", "").split(os.pathsep)
    if sys.platform == "darwin":
        openers.append("open")
    elif "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ:
        openers.append("xdg-open")
    for program in filter(None, map(shutil.which, openers)):
        nowhere = subprocess.DEVNULL
        with suppress(OSError):
            opener = subprocess.Popen(
                [program, url], stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True
            )
            with suppress(subprocess.TimeoutExpired):
                opener.wait(_LAUNCH)
            if not opener.returncode:
                return True
    return False


class _Handover(HTTPServer):
    timeout = 1

    def __init__(self, url: str) -> None:
        super().__init__(("127.0.0.1", 0), _Redirect)
        self.url, self.taken = url, False

    def wait(self) -> bool:
        deadline = time.monotonic() + _ARRIVAL
        while not self.taken and time.monotonic() < deadline:
            self.handle_request()
        return self.taken

    def handle_error(self, *_: object) -> None:
        """A browser drops the spare connections that it opens."""


class _Redirect(BaseHTTPRequestHandler):
    server: _Handover
    timeout = 2

    def do_GET(self) -> None:
        own = ("127.0.0.1", self.server.server_port)
        if (
            owner_of(self.client_address, own) != os.geteuid()
            or self.headers["Host"] != f"{own[0]}:{own[1]}"
            or self.headers.get("Sec-Fetch-Site", "none") != "none"
        ):
            self.send_error(403)
            return
        self.send_response(303)
        self.send_header("Location", self.server.url)
        self.end_headers()
        self.server.taken = True

    def log_message(self, format: str, *_: object) -> None:
        """The terminal is the command's."""
