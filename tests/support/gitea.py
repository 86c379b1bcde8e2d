"""One real Gitea for the session: offline, on loopback, and never as root."""

import functools
import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.support.ports import free_port
from tests.support.programs import conda_program
from tests.support.repos import git
from tests.support.servers import eventually

OWNER = "ada"


class GiteaRepo:
    """A private repository, and `clone`, which was pushed to it."""

    def __init__(self, gitea, name, clone):
        self.gitea, self.clone = gitea, clone
        self.url = f"{gitea.url}/{OWNER}/{name}"
        self.env = {"GITEA_TOKEN": gitea.token}
        self._path = f"/repos/{OWNER}/{name}"
        self._folder = gitea.folder / "repositories" / OWNER / f"{name}.git"
        gitea.api("POST", "/user/repos", name=name, private=True, default_branch="main")
        git(clone, "remote", "add", "origin", f"{self.url}.git")
        self.git("push", "-q", "origin", "main")
        eventually(lambda: not self.api("GET", "")["empty"])

    def api(self, method, path, **body):
        return self.gitea.api(method, self._path + path, **body)

    def git(self, *args):
        """As a password, since Gitea's LFS server takes a token in no other way."""
        helper = f"!printf 'username={OWNER}\\npassword={self.gitea.token}\\n' #"
        return git(self.clone, "-c", f"credential.helper={helper}", *args)

    @property
    def pulls(self):
        return self.api("GET", "/pulls?state=all")

    @property
    def refs(self):
        return dict(line.split()[::-1] for line in self.git("ls-remote", "origin").splitlines())

    def statuses(self, commit):
        return {one["context"]: one["status"] for one in self.api("GET", f"/statuses/{commit}")}

    def hook(self, name, script):
        path = self._folder / "hooks" / f"{name}.d" / "test"
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path


class Gitea:
    def __init__(self, folder, port, token):
        self.folder, self.url, self.token = folder, f"http://127.0.0.1:{port}", token
        self._names = (f"repo-{number}" for number in itertools.count())
        login = {"Authorization": f"token {token}"}
        self.client = httpx.Client(base_url=f"{self.url}/api/v1", headers=login, trust_env=False, timeout=120)

    def api(self, method, path, **body):
        response = self.client.request(method, path, json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def repo(self, clone):
        return GiteaRepo(self, next(self._names), clone)

    def is_up(self):
        with suppress(httpx.TransportError):
            return self.client.get("/version").is_success


@pytest.fixture(scope="session")
def gitea():
    program = conda_program("gitea")
    # Not under pytest's folder or the cache, which another user may be unable to enter.
    with tempfile.TemporaryDirectory(prefix="gitea-") as name:
        folder, port = Path(name), free_port()
        settings = Path(__file__).with_suffix(".ini").read_text().format(folder=folder, port=port)
        (folder / "app.ini").write_text(settings)
        command = [shutil.copy(program, folder), "--config", folder / "app.ini"]
        user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        launch = {"cwd": folder, "env": {"PATH": os.defpath, "HOME": name, "USER": user.pw_name}}
        if os.geteuid() == 0:
            launch |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            for path in (folder, folder / "app.ini"):
                os.chown(path, user.pw_uid, user.pw_gid)
        run = functools.partial(subprocess.check_output, text=True, **launch)
        run([*command, "migrate"])
        account = f"--username {OWNER} --email {OWNER}@example.com --random-password --admin"
        run([*command, "admin", "user", "create", *account.split(), "--must-change-password=false"])
        token = run([*command, "admin", "user", "generate-access-token", "-u", OWNER, "--raw"]).split()[-1]
        with subprocess.Popen([*command, "web"], stdout=subprocess.DEVNULL, **launch) as process:
            server = Gitea(folder, port, token)
            try:
                eventually(lambda: server.is_up() or process.poll() is not None)
                assert process.returncode is None, "Gitea did not start"
                yield server
            finally:
                server.client.close()
                process.kill()
