"""`taskcell host add`, as a user types it: a real sshd, sudo, pip, PostgreSQL, MinIO and worker.

The fleet is one of their own, since a worker that joined the shared one would be given its tasks.
"""

import os
import secrets
import signal
import sysconfig
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from sqlmodel import Session, select

from taskcell.fleet.database import postgres_engine
from taskcell.fleet.tables.runs import HostRow
from taskcell_api.cli import main
from taskcell_api.enrol.release import Release
from tests.support.commands import Commands, Ran
from tests.support.fleets import running_fleet
from tests.support.ports import free_port
from tests.support.repos import FIX, make_repo
from tests.support.sshd import running_sshd

pytestmark = pytest.mark.fast

# pip then installs taskcell alone, and the worker finds its libraries in the tests' own environment.
WITHOUT_DOWNLOADS = {
    "PIP_NO_INDEX": "1",
    "PIP_NO_DEPS": "1",
    "PIP_IGNORE_INSTALLED": "1",
    "PYTHONPATH": sysconfig.get_path("purelib"),
}
SECRET = 'a "secret" $that needs `quoting` \\ ' + secrets.token_hex(8)


class Site:
    """A node of a fleet, and a machine to add."""

    def __init__(self, folder, sshd, fleet):
        self.sshd, self.fleet = sshd, fleet
        self.home, self.prefix = fleet.home.root, folder / "machine"
        self.settings = [f"--env={name}" for name in fleet.minio.env]
        env = {"TASKCELL_HOME": str(self.home), "TASKCELL_DRIVER": "qemu", "SECRET": SECRET}
        self.taskcell = Commands(fleet.minio.env | env, folder)
        # With the tests' own cache, the worker has no images to build.
        fleet.home.cache.mkdir(parents=True, exist_ok=True)
        (self.prefix / "var/cache").mkdir(parents=True)
        (self.prefix / "var/cache/taskcell").symlink_to(fleet.home.cache)

    def command(self, prefix):
        login = ("--port", str(self.sshd.port), "--identity", str(self.sshd.identity))
        login += ("--fingerprint", self.sshd.fingerprint())
        # Packages are the one thing that a prefix does not hold.
        place = ("--prefix", str(prefix), "--no-systemd", "--no-packages")
        return ["host", "add", "admin@127.0.0.1", *login, *place]

    def add(self, *flags):
        return self.taskcell(*self.command(self.prefix), *flags)

    def join(self):
        worker = ("--name", "w1", "--listen", f"127.0.0.1:{free_port()}", "--advertise", "127.0.0.1")
        worker += ("--cpus", "8", "--memory", "16GiB", "--disk", "100GiB")
        ran = self.add(
            *worker, "--runs", "3", *self.settings, "--env=TASKCELL_DRIVER", "--env=SECRET", "--json"
        )
        assert ran.code == 0, ran.err
        return ran

    def hosts(self):
        engine = postgres_engine(self.fleet.database)
        with Session(engine) as db:
            rows = db.exec(select(HostRow)).all()
        engine.dispose()
        return [(row.name, row.max_runs, row.stopping) for row in rows]

    @property
    def pid(self):
        return int((self.prefix / "var/lib/taskcell/worker.pid").read_text())

    @property
    def releases(self):
        return [path.name for path in (self.prefix / "opt/taskcell/releases").iterdir()]


def of_process(pid, part):
    with suppress(OSError):
        return Path(f"/proc/{pid}/{part}").read_bytes().decode()
    return ""


@contextmanager
def new_site(folder, postgres, minio, env, apis=0):
    with (
        running_sshd(folder / "sshd", env=env) as sshd,
        running_fleet(folder, postgres, minio, "vm", apis=apis, workers=0) as fleet,
    ):
        site = Site(folder, sshd, fleet)
        try:
            yield site
        finally:
            with suppress(FileNotFoundError):
                if str(site.prefix) in of_process(site.pid, "cmdline"):
                    os.kill(site.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres, minio_server):
    with new_site(tmp_path_factory.mktemp("enrol"), postgres, minio_server, WITHOUT_DOWNLOADS) as site:
        site.joined = site.join()
        yield site


@pytest.fixture
def add(site, monkeypatch, capsys):
    """In this process, which has the imports already."""
    monkeypatch.setenv("TASKCELL_HOME", str(site.home))

    def add(*flags, prefix=site.prefix):
        return Ran(main([*site.command(prefix), *flags]), *capsys.readouterr())

    return add


def test_a_worker_is_installed_and_enrols(site):
    assert site.joined.json == {"host": "w1", "release": site.releases[0], "upgraded": False}
    assert site.hosts() == [("w1", 3, False)]
    assert f"{site.prefix}/opt/taskcell/releases/" in of_process(site.pid, "cmdline")


def test_secrets_arrive_whole_in_private_files_and_nowhere_else(site):
    assert f"SECRET={SECRET}" in of_process(site.pid, "environ").split("\0")
    home = site.prefix / "var/lib/taskcell"
    assert (home / "keys/fleet.key").read_bytes() == (site.home / "keys/fleet.key").read_bytes()
    for path in (home / "fleet.yaml", home / "keys/fleet.key", site.prefix / "etc/taskcell/worker.env"):
        assert path.stat().st_mode & 0o777 == 0o600
    assert home.stat().st_mode & 0o777 == 0o700
    assert {path.name for path in (site.prefix / "opt/taskcell").iterdir()} == {"current", "lock", "releases"}

    assert site.releases[0] in site.sshd.log  # so the log does hold the arguments
    shown = site.sshd.log + site.joined.out + site.joined.err + of_process(site.pid, "cmdline")
    for secret in (SECRET[-16:], (home / "keys/fleet.key").read_text().strip()):
        assert secret not in shown


def test_a_second_machine_cannot_take_a_live_hosts_name(add, tmp_path):
    ran = add("--name", "w1", prefix=tmp_path / "other")
    assert (ran.code, "already has a live host named w1" in ran.err) == (2, True)
    assert not (tmp_path / "other").exists()


def test_a_machine_of_another_fleet_is_left_alone(add, tmp_path):
    key = tmp_path / "var/lib/taskcell/keys/fleet.key"
    key.parent.mkdir(parents=True)
    key.write_text("0" * 64)
    ran = add("--name", "w2", prefix=tmp_path)
    assert (ran.code, "the key of another fleet" in ran.err) == (1, True)
    assert key.read_text() == "0" * 64


def test_a_worker_that_cannot_start_is_reported_and_a_repeat_replaces_it(site, add, monkeypatch):
    old = site.pid
    monkeypatch.setenv("TASKCELL_DRIVER", "vmx")
    ran = add("--env=TASKCELL_DRIVER")
    assert ran.code == 1
    assert "TASKCELL_DRIVER is 'vmx'" in ran.err
    assert not of_process(old, "cmdline")

    (site.prefix / "opt/taskcell/releases/earlier").mkdir()
    monkeypatch.setenv("TASKCELL_DRIVER", "qemu")
    ran = add("--env=TASKCELL_DRIVER", "--runs", "5", "--json")
    assert ran.code == 0, ran.err
    assert (ran.json["upgraded"], site.releases) == (True, [ran.json["release"]])
    assert site.hosts() == [("w1", 5, False)]
    assert f"SECRET={SECRET}" in of_process(site.pid, "environ").split("\0")


@pytest.mark.long
@pytest.mark.timeout(2400)
def test_a_real_install_outlives_a_bad_upgrade_and_runs_a_task(tmp_path, postgres, minio_server):
    """pip fetches every library from its usual index."""
    release = Release.running()
    pips = {name: value for name, value in os.environ.items() if name.startswith("PIP_") or "CERT" in name}
    with new_site(tmp_path, postgres, minio_server, pips, apis=1) as site:
        first, old = site.join().json["release"], site.pid
        assert "PYTHONPATH=" not in of_process(old, "environ")

        with zipfile.ZipFile(tmp_path / "broken.whl", "w") as broken:
            broken.writestr(f"taskcell-{release.version}.dist-info/WHEEL", "")
        ran = site.add("--wheel", "broken.whl")
        assert (ran.code, "could not be installed" in ran.err) == (1, True)
        assert (site.pid, site.releases, site.hosts()) == (old, [first], [("w1", 3, False)])

        (tmp_path / "rebuilt.whl").write_bytes(release.wheel)
        with zipfile.ZipFile(tmp_path / "rebuilt.whl", "a") as rebuilt:
            rebuilt.comment = b"another build"
        ran = site.add("--wheel", "rebuilt.whl", "--json")
        assert ran.code == 0, ran.err
        assert site.releases == [ran.json["release"]] != [first]
        assert ran.json["release"] in of_process(site.pid, "cmdline")
        assert not of_process(old, "cmdline")
        assert site.hosts() == [("w1", 3, False)]

        user = Commands(site.fleet.env(tmp_path / "user"), tmp_path)
        task = (
            "--command",
            FIX,
            "--check",
            "grep -F 'a + b' calc.py",
            "--repo",
            make_repo(tmp_path / "repo"),
        )
        ran = user("submit", *task, "--json")
        assert (ran.code, ran.json["outcome"]) == (0, "pr"), ran.err
