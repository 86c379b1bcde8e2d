"""Servers that Debian does not package, installed from conda-forge on first use."""

import fcntl
import os
import shutil
import subprocess

import pytest

from taskcell.core.home import Home

_PACKAGES = {
    "gitea": ("gitea=1.25.5",),
    "minio": ("minio-server=2025.01.20.14.49.07",),
    "node": ("nodejs=22.22.3",),
    "postgres": ("postgresql=18.6",),
    "tofu": ("opentofu=1.11.5", "terraform-provider-aws=6.46.0"),
}


def conda_program(name):
    folder = Home.from_environment().cache / "test-programs"
    folder.mkdir(parents=True, exist_ok=True)
    prefix = folder / _PACKAGES[name][0].replace("=", "-")
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
            if installer is None:
                why = f"{name} comes from conda-forge, so this needs micromamba, mamba or conda on the PATH"
                pytest.fail(why) if os.environ.get("CI") else pytest.skip(why)
            create = (
                installer,
                "create",
                "-q",
                "-y",
                "-p",
                prefix,
                "--override-channels",
                "-c",
                "conda-forge",
            )
            subprocess.run([*create, *_PACKAGES[name]], check=True)
            (prefix / "installed").touch()
    return prefix / "bin" / name
