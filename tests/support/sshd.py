"""A real sshd on loopback, with accounts of its own: root, `admin` with sudo, and `guest` without."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.ports import free_port

_ACCOUNTS = """\
root:*:0:0::/:/bin/sh
sshd:*:61000:65534::/:/usr/sbin/nologin
admin:*:61001:65534::/:/bin/sh
guest:*:61002:65534::/:/bin/sh
locked:*:61003:65534::/:/usr/sbin/nologin
"""


@dataclass(frozen=True)
class Sshd:
    folder: Path
    port: int

    @property
    def identity(self):
        return self.folder / "user"

    @property
    def log(self):
        """sshd's and sudo's. The second has each command's arguments."""
        return "".join(path.read_text() for path in self.folder.glob("*.log"))

    def fingerprint(self, kind="ed25519"):
        listing = ["ssh-keygen", "-l", "-f", self.folder / f"{kind}.pub"]
        return subprocess.run(listing, check=True, capture_output=True, text=True).stdout.split()[1]

    def known_line(self, kind="ed25519"):
        return f"[127.0.0.1]:{self.port} {(self.folder / f'{kind}.pub').read_text()}"


def make_key(path, kind="ed25519", passphrase=""):
    size = ("-b", "2048") if kind == "rsa" else ()
    subprocess.run(["ssh-keygen", "-q", "-t", kind, *size, "-N", passphrase, "-f", path], check=True)
    return path


@contextmanager
def running_sshd(folder, *settings, env=None, also_authorised=()):
    """`env` reaches every command, through sudo too."""
    if os.geteuid() != 0 or not (shutil.which("sudo") and Path("/usr/sbin/sshd").exists()):
        why = "this needs root, openssh-server and sudo"
        pytest.fail(why) if os.environ.get("CI") else pytest.skip(why)
    server = Sshd(folder, free_port())
    for name in ("run", "run.work"):
        (folder / name).mkdir(parents=True)
    keys = [make_key(server.identity), *also_authorised]
    (folder / "authorised").write_text("".join(Path(f"{key}.pub").read_text() for key in keys))
    (folder / "passwd").write_text(_ACCOUNTS)
    (folder / "passwd").chmod(0o644)
    rules = f"Defaults !env_reset, !fqdn, !syslog, !loglinelen, logfile={folder}/sudo.log\n"
    rules += "admin ALL=NOPASSWD: ALL\n"
    (folder / "sudoers").write_text(rules + "".join(f"Defaults env_delete -= {name}\n" for name in env or ()))
    (folder / "sudoers").chmod(0o440)
    config = [
        *settings,
        f"ListenAddress 127.0.0.1:{server.port}",
        *(f"HostKey {make_key(folder / kind, kind)}" for kind in ("ed25519", "ecdsa")),
        # A file would be read as the user, who cannot enter the test's folder.
        f"AuthorizedKeysCommand /bin/cat {folder}/authorised",
        "AuthorizedKeysCommandUser root",
        "AuthorizedKeysFile none",
        "AuthenticationMethods publickey",
        "PidFile none",
        *(["SetEnv " + " ".join(f'"{name}={value}"' for name, value in env.items())] if env else []),
    ]
    (folder / "sshd_config").write_text("\n".join(config) + "\n")
    start = ["unshare", "--mount", "sh", Path(__file__).with_name("sshd.sh"), folder]
    with (folder / "sshd.log").open("w") as log, subprocess.Popen(start, stderr=log) as process:
        try:
            while "Server listening" not in server.log:
                assert process.poll() is None, server.log
                time.sleep(0.05)
            yield server
        finally:
            process.terminate()
