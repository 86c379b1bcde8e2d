"""A real PostgreSQL server, on loopback."""

import itertools
import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import psycopg
import pytest

from tests.support.ports import free_port
from tests.support.programs import conda_program
from tests.support.servers import eventually

# PostgreSQL refuses to be root. In a user namespace it sees another uid, and keeps root's files.
_NOT_ROOT = ("unshare", "--user", "--map-user=1000", "--map-group=1000") if os.geteuid() == 0 else ()


class Postgres:
    def __init__(self, folder):
        self._folder, self._port, self._numbers = folder, free_port(), itertools.count()
        self.programs = conda_program("postgres").parent
        initdb = (
            self.programs / "initdb",
            "-D",
            folder / "data",
            "-U",
            "tester",
            "-A",
            "trust",
            "-E",
            "UTF8",
        )
        subprocess.run([*_NOT_ROOT, *initdb, "--no-locale", "--no-sync"], check=True, capture_output=True)

    def start(self):
        server = (self.programs / "postgres", "-D", self._folder / "data", "-p", str(self._port))
        with (self._folder / "postgres.log").open("ab") as log:
            self._process = subprocess.Popen(
                [*_NOT_ROOT, *server, "-h", "127.0.0.1", "-k", ""],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        eventually(self._answers)

    def stop(self):
        """As a crash does: with no checkpoint, so the next start replays the log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def database(self):
        """The URL of a new, empty one."""
        name = f"fleet_{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://tester@127.0.0.1:{self._port}/{name}"

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "postgres.log").read_text()
        with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
            return True
        return False


@contextmanager
def running_postgres(folder):
    folder.mkdir(parents=True, exist_ok=True)
    server = Postgres(folder)
    server.start()
    try:
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with running_postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server
