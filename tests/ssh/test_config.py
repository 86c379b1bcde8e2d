"""`taskcell ssh-config`, as the real ssh reads it."""

import subprocess
import sys

import pytest

from taskcell.core.home import Home
from taskcell_api.ssh.hostkey import HostKey
from tests.support.commands import Commands
from tests.support.ssh import OpenSsh


def commands(home, folder, **more):
    return Commands({"TASKCELL_HOME": str(home), **more}, folder)


def test_it_pins_the_homes_key_and_holds_no_token(tmp_path):
    home = Home(tmp_path / "a 100% 'odd' \"home\" #1 $x", tmp_path)
    ssh = OpenSsh(commands(home.root, tmp_path, TASKCELL_TOKEN="a-made-up-token"), tmp_path)
    settings = dict(
        line.split(" ", 1) for line in ssh.run("ssh", "-G", "x.taskcell").stdout.decode().splitlines()
    )
    assert settings["stricthostkeychecking"] == "true"
    with open(settings["userknownhostsfile"]) as pinned:
        assert pinned.read() == f"{settings['hostkeyalias']} {HostKey.load_or_create(home.keys).public}\n"
    assert "a-made-up-token" not in ssh.config.read_text()
    assert [path.stat().st_mode & 0o777 for path in home.keys.iterdir()] == [0o600]


@pytest.mark.parametrize("name", ["two\nlines", "${HOME}"])
def test_a_home_that_ssh_would_misread_is_refused(tmp_path, name):
    ran = commands(tmp_path / name, tmp_path)("ssh-config")
    assert (ran.code, ran.out) == (2, "")
    assert "path" in ran.err


def test_a_damaged_host_key_is_named(tmp_path):
    (tmp_path / "keys").mkdir()
    (tmp_path / "keys" / "ssh_host_ed25519_key").write_text("damaged")
    ran = commands(tmp_path, tmp_path)("ssh-config")
    assert ran.code == 1
    assert "ssh_host_ed25519_key is not an Ed25519 key; remove it" in ran.err


def test_neither_the_server_nor_the_command_loads_paramiko():
    code = "import sys, taskcell_api.server.app, taskcell_api.cli.sandbox.ssh; "
    code += "sys.exit('paramiko' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
