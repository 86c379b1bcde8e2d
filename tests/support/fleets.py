"""A real fleet on loopback: PostgreSQL, MinIO, and API nodes and workers as processes with a home each."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from pydantic import SecretStr

from taskcell.core.home import Home
from taskcell_api.client import Client
from tests.support.ports import free_port
from tests.support.servers import cli_environment, eventually

_CHECKOUT = Path(__file__).parents[2]
_CLI = (sys.executable, "-m", "taskcell_api.cli")


class Node:
    """It keeps its port and its home when it is started again."""

    def __init__(self, fleet, name, command):
        self.name, self.port = name, free_port()
        self.home = Home(fleet.folder / name, Home.from_environment().cache)
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [*command, "--listen", f"127.0.0.1:{self.port}"]
        self.env = cli_environment(self.home) | fleet.minio.env | {"PYTHONPATH": str(_CHECKOUT)}
        self._log = fleet.folder / f"{name}.log"
        self.process = None
        self.home.keys.mkdir(parents=True)
        for file in ("fleet.yaml", "keys/fleet.key"):
            shutil.copy(fleet.home.root / file, self.home.root / file)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def id(self):
        return (self.home.root / "node-id").read_text().strip()

    def start(self):
        with self._log.open("ab") as log:
            self._began = log.tell()
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env=self.env,
                start_new_session=True,
            )
        return self

    def wait_until_up(self):
        def is_up():
            said = self._log.read_bytes()[self._began :]
            assert self.process.poll() is None, said.decode()
            return b"listening on" in said or b"working as host" in said

        eventually(is_up, 600)

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """With no VM left: a worker hands its runs back at the second signal."""
        for number, seconds in ((signal.SIGCONT, 0), (signal.SIGTERM, 1), (signal.SIGTERM, 90)):
            self.process.send_signal(number)
            with suppress(subprocess.TimeoutExpired):
                return self.process.wait(seconds)
        return self.kill()


class Fleet:
    """`home` is the operator's, where `taskcell fleet init` ran."""

    def __init__(self, folder, postgres, minio, lane, settings):
        self.folder, self.postgres, self.minio, self._lane = folder, postgres, minio, lane
        self.home = Home(folder / "operator", Home.from_environment().cache)
        self.database, self.bucket = postgres.database(), minio.bucket(locked=False)
        self.apis, self.workers, self._clients = [], [], []
        init = (*_CLI, "fleet", "init", "--database", self.database, "--bucket", f"s3://{self.bucket}/fleet")
        done = subprocess.run(
            init, env=cli_environment(self.home) | minio.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        self.admin = done.stdout.strip()
        with (self.home.root / "fleet.yaml").open("a") as file:
            file.writelines(f"{name}: {value}\n" for name, value in settings.items())

    @property
    def urls(self):
        return [api.url for api in self.apis]

    @property
    def url(self):
        return self.urls[0]

    def add_api(self):
        self.apis.append(Node(self, f"api-{len(self.apis)}", (*_CLI, "serve")).start())
        return self.apis[-1]

    def add_worker(self, *flags):
        name = f"worker-{len(self.workers)}"
        program = (sys.executable, "-m", "tests.support.fast_worker") if self._lane == "fast" else _CLI
        room = ("--cpus", "32", "--memory", "64GiB", "--disk", "200GiB")  # more than a test's guests touch
        self.workers.append(Node(self, name, (*program, "worker", "--name", name, *room, *flags)).start())
        return self.workers[-1]

    def client(self, token=None, url=None):
        home = Home(self.folder / "clients", self.home.cache)
        self._clients.append(Client(home, token=SecretStr(token or self.admin), url=url or self.url))
        return self._clients[-1]

    def http(self, token=None, url=None):
        """For tests of the API itself."""
        headers = {"Authorization": f"Bearer {token or self.admin}"}
        return httpx.Client(base_url=f"{url or self.url}/v1", headers=headers, timeout=120, trust_env=False)

    def env(self, home_folder, token=None):
        """For the real CLI, as a user on another machine has it."""
        home = Home(Path(home_folder), self.home.cache)
        return cli_environment(home) | {"TASKCELL_URL": self.url, "TASKCELL_TOKEN": token or self.admin}

    def stop(self):
        for client in self._clients:
            client.close()
        nodes = [*self.workers, *self.apis]
        for node in nodes:
            node.signal(signal.SIGTERM)
        for node in nodes:
            node.stop()


@contextmanager
def running_fleet(folder, postgres, minio, lane="fast", *, apis=2, workers=2, flags=(), **settings):
    """`flags` are the workers', and `settings` go into fleet.yaml."""
    if lane == "fast" and os.geteuid() != 0:
        pytest.skip("the fast lane needs root, to make namespaces and mount the disks")
    fleet = Fleet(folder, postgres, minio, lane, settings)
    try:
        nodes = [fleet.add_api() for _ in range(apis)] + [fleet.add_worker(*flags) for _ in range(workers)]
        for node in nodes:
            node.wait_until_up()
        yield fleet
    finally:
        fleet.stop()


@pytest.fixture(scope="session")
def fleet(tmp_path_factory, postgres, minio_server):
    with running_fleet(tmp_path_factory.mktemp("fleet"), postgres, minio_server) as fleet:
        yield fleet
