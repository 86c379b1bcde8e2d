"""Which folders confine.sh opens, as told by a bwrap that only prints its arguments."""

import subprocess
from importlib import resources

import pytest

SCRIPT = resources.files("taskcell_guest") / "dsh/confine.sh"


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return (tmp_path / "home").resolve()


@pytest.fixture
def opened(tmp_path, home):
    (tmp_path / "bwrap").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "bwrap").chmod(0o755)

    def opened(mode="--bind", **variables):
        argv = ("/bin/sh", SCRIPT, tmp_path, mode, "/workspace", "/workspace", "--", "true")
        env = {"PATH": home, "HOME": home, **variables}
        words = subprocess.run(argv, env=env, capture_output=True, text=True, check=True).stdout.splitlines()
        assert words[-2:] == ["--", "true"]
        return {words[place + 1] for place, word in enumerate(words) if word == "--bind-try"}

    return opened


def test_go_and_cargo_may_write_where_they_keep_downloads(opened, home):
    usual = opened()
    assert {f"{home}/go", f"{home}/.cargo"} < usual
    named = opened(GOPATH="/go:/etc", GOMODCACHE=f"{home}/my mods", CARGO_HOME="/usr/local/cargo/")
    assert named - usual == {"/go", f"{home}/my mods", "/usr/local/cargo"}
    assert {path.name for path in home.iterdir()} == {"go", ".cargo", "my mods"}


def test_a_bwrap_that_a_command_left_on_the_path_is_not_run(opened, home):
    (home / "bwrap").write_text("#!/bin/sh\nexit 1\n")
    (home / "bwrap").chmod(0o755)
    assert "/tmp" in opened()


def test_read_only_opens_and_creates_nothing(opened, home):
    assert (opened("--ro-bind", GOPATH="/go"), list(home.iterdir())) == (set(), [])


@pytest.mark.parametrize(
    "folder", ["/", "/usr", "/usr/local/go", "/go/../etc", ".", "~", "~/..", "~/.taskcell/git", "~/link"]
)
def test_a_variable_opens_nothing_of_the_system(opened, home, folder):
    (home / "link").symlink_to("/etc")
    folder = folder.replace("~", str(home))
    assert opened(GOPATH=folder, GOMODCACHE=folder, CARGO_HOME=folder) == opened()
