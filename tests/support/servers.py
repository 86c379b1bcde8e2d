"""Real local servers on temporary homes. Guests run in namespaces in the fast lane, else on QEMU."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from taskcell.core.home import Home
from taskcell.fleet.environment import settings_of
from taskcell_api.client import Client
from taskcell_api.transport.inheritance import server_environment
from taskcell_api.transport.local_server import LocalServer

_CHECKOUT = Path(__file__).parents[2]


def eventually(condition, seconds=120, every=0.02):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} never held"
        time.sleep(every)
    return value


def cli_environment(home):
    """For running the real CLI on a home: its commands are on the PATH, and there is no key."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return server_environment(home) | {
        "PATH": path,
        "TASKCELL_DRIVER": os.environ.get("TESTS_DRIVER", "qemu"),
    }


class Server:
    """`env` runs the real CLI against it.

    After `kill` or a shutdown, call `start` before the next request: a server that a client starts
    by itself is on QEMU, whatever the lane.
    """

    def __init__(self, folder, lane, variables):
        self.home = Home(Path(folder) / "home", Home.from_environment().cache)
        self.env = cli_environment(self.home) | settings_of(variables)  # a task brings its submitter's
        self.client = Client(self.home)
        self.place = LocalServer(self.home)
        self._lane = lane
        self._variables = {"TASKCELL_IDLE": "1h", "PYTHONPATH": str(_CHECKOUT)} | variables
        self._process = None

    @property
    def pid(self):
        return self._process.pid

    @property
    def log(self):
        return self.place.log.read_text()

    @property
    def url(self):
        """Of a server that was started with TESTS_LISTEN="1"."""
        return eventually(lambda: re.findall(r"listening on (http://[0-9.:]+)", self.log))[-1]

    def start(self):
        self.place.prepare()
        with self.place.log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "tests.support.serve", self._lane],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env=self.env | self._variables,
                start_new_session=True,
            )
        # On an emulated host, its imports alone can take minutes.
        eventually(lambda: self.place.is_listening() or self._process.poll() is not None, 600)
        assert self._process.returncode is None, self.log

    def kill(self, number=signal.SIGKILL):
        self._process.send_signal(number)
        self._process.wait()

    def stop(self):
        try:
            self.client.shutdown()
        finally:
            if self._process is not None:
                self.kill()

    def http(self):
        """For tests of the API itself."""
        transport = httpx.HTTPTransport(uds=self.place.address)
        return httpx.Client(base_url="http://taskcell/v1", transport=transport, timeout=120)


@contextmanager
def running_server(folder, lane="fast", **variables):
    """`variables` go into the server's environment, and those for proxies, CAs and indexes into `env` too."""
    if lane == "fast" and os.geteuid() != 0:
        pytest.skip("the fast lane needs root, to make namespaces and mount the disks")
    server = Server(folder, lane, variables)
    try:
        server.start()
        yield server
    finally:
        server.stop()
        server.client.close()
        server.place.close()


@pytest.fixture(scope="session")
def fast_server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("fast"), "fast") as server:
        yield server


@pytest.fixture(scope="session")
def vm_server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("vm"), "vm") as server:
        yield server
