"""What `taskcell host add` refuses before it dials anything, and what its scripts refuse."""

import fcntl
import subprocess
from pathlib import Path

import pytest

import taskcell_api.enrol
from taskcell_api.cli import main

SCRIPTS = Path(taskcell_api.enrol.__file__).with_name("scripts")
PINNED = ("--fingerprint", "SHA256:" + "A" * 43)


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (("--known-hosts", "absent"), "there is no file absent"),
        ((*PINNED, "--known-hosts", "absent"), "not both"),
        ((*PINNED, "--prefix", "relative", "--no-systemd"), "absolute path"),
        ((*PINNED, "--prefix", "/srv"), "Add --no-systemd"),
        ((*PINNED, "--memory", "plenty"), "--memory: 'plenty' is not a size"),
        ((*PINNED, "--runs", "0"), "at least 1"),
        ((*PINNED, "--pool", "101"), "from 0 to 100"),
        ((*PINNED, "--listen", "7401"), "an IP address and a port"),
        ((*PINNED, "--wait", "ever"), "not a duration"),
        (PINNED, "`taskcell fleet init` starts a fleet"),
    ],
)
def test_bad_input_is_explained(flags, why, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TASKCELL_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert main(["host", "add", "admin@127.0.0.1", *flags]) == 2
    assert why in capsys.readouterr().err


def script(name, *arguments):
    text = (SCRIPTS / "places.sh").read_text() + (SCRIPTS / f"{name}.sh").read_text()
    return subprocess.run(["sh", "-c", text, name, *arguments], input="", capture_output=True, text=True)


def test_only_one_installation_works_on_a_machine_at_a_time(tmp_path):
    (tmp_path / "opt/taskcell").mkdir(parents=True)
    with (tmp_path / "opt/taskcell/lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "is at work there" in script("start", tmp_path, "plain", "release").stderr


def test_a_worker_of_systemds_is_not_doubled_by_a_plain_one(tmp_path):
    (tmp_path / "etc/systemd/system").mkdir(parents=True)
    (tmp_path / "etc/systemd/system/taskcell-worker.service").touch()
    assert "belongs to systemd" in script("survey", tmp_path, "plain").stderr


def test_a_machine_without_systemd_is_told_the_way_round(tmp_path):
    done = script("survey", tmp_path, "systemd")
    assert ("--no-systemd" in done.stderr) == (not Path("/run/systemd/system").is_dir())


def test_only_missing_packages_are_asked_for(tmp_path, monkeypatch):
    """dpkg is real. apt-get is a stand-in that prints its arguments, so that nothing is installed."""
    (tmp_path / "apt-get").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "apt-get").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert script("packages", "", "plain", "dpkg").stdout == ""
    assert script("packages", "", "plain", "dpkg", "absent").stdout.endswith(
        "--no-install-recommends absent\n"
    )
