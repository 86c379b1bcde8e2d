"""OCI images that are built here, and a real registry, on loopback and behind a password, to serve them."""

import gzip
import hashlib
import io
import json
import os
import re
import shutil
import socket
import subprocess
import tarfile
from base64 import b64encode
from contextlib import contextmanager, suppress
from pathlib import Path

import bcrypt
import pytest

from taskcell.core.home import Home
from taskcell_images.debian import Recipe
from taskcell_images.shelf import Shelf
from tests.support.ports import free_port
from tests.support.programs import conda_program
from tests.support.servers import eventually

USER, PASSWORD = "puller", "a-registry-password-7f3a"
_TYPE = "application/vnd.oci.image"


def entry(name, content=b"", *, kind=tarfile.REGTYPE, mode=0o644, owner=(0, 0), to=""):
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.linkname, member.size = kind, mode, to, len(content)
    member.uid, member.gid = owner
    return member, content


def folder(name, mode=0o755, owner=(0, 0)):
    return entry(name, kind=tarfile.DIRTYPE, mode=mode, owner=owner)


def link(name, to, **options):
    return entry(name, kind=tarfile.SYMTYPE, to=to, **options)


def layer(*entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for member, content in entries:
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def shell_layer(*programs):
    """This machine's sh, these programs and their libraries. It has no /etc, and no user."""
    files = {"/bin/sh": "/bin/sh"} | {f"/bin/{name}": shutil.which(name) for name in programs}
    needs = subprocess.run(["ldd", *files.values()], capture_output=True, text=True, check=True).stdout
    files |= {path: path for path in re.findall(r"(/\S+) \(0x", needs)}
    glibc = Path(next(path for path in files if path.endswith("/libc.so.6")))
    files |= {
        str(path): path for path in map(glibc.with_name, ("libdl.so.2", "libm.so.6", "libpthread.so.0"))
    }
    return layer(*(entry(name[1:], Path(path).read_bytes(), mode=0o755) for name, path in files.items()))


def write_layout(path, *layers, env=(), tag="latest", compress=True, **configuration):
    """Returns the manifest's digest."""
    blobs = path / "blobs/sha256"
    blobs.mkdir(parents=True, exist_ok=True)

    def blob(kind, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        (blobs / _digest(content).removeprefix("sha256:")).write_bytes(content)
        return {"mediaType": f"{_TYPE}.{kind}", "digest": _digest(content), "size": len(content)}

    rootfs = {"type": "layers", "diff_ids": [_digest(each) for each in layers]}
    configuration = {"os": "linux", "architecture": "amd64", "config": {"Env": list(env)}, **configuration}
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{_TYPE}.manifest.v1+json",
        "config": blob("config.v1+json", {"rootfs": rootfs, **configuration}),
        "layers": [
            blob("layer.v1.tar+gzip", gzip.compress(each, 1, mtime=0))
            if compress
            else blob("layer.v1.tar", each)
            for each in layers
        ],
    }
    named = blob("manifest.v1+json", manifest) | {"annotations": {"org.opencontainers.image.ref.name": tag}}
    (path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [named]}))
    (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return named["digest"]


def skopeo_copy(source, target, *flags):
    subprocess.run(["skopeo", "--insecure-policy", "copy", "-q", *flags, source, target], check=True)


async def node_layout():
    """Debian with conda-forge's Node and npm, a user `node`, and no Python or git. Built once, and cached."""

    async def make(draft):
        await Recipe("apt", ["netbase"], []).write_tar(draft / "debian.tar")
        debian = (draft / "debian.tar").read_bytes()
        (draft / "debian.tar").unlink()
        with tarfile.open(fileobj=io.BytesIO(debian)) as archive:
            users = archive.extractfile("./etc/passwd").read() + b"node:x:1000:1000::/home/node:/bin/bash\n"
        prefix, left_out = conda_program("node").parent.parent, ("--exclude=*.a", "--exclude=share")
        tar = ["tar", "-c", "-C", prefix, *left_out, "--transform=s,^,opt/node/,S", "bin", "lib"]
        node = subprocess.run(tar, capture_output=True, check=True).stdout
        own = layer(entry("etc/passwd", users), folder("home/node", owner=(1000, 1000)))
        path = "PATH=/opt/node/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        # This Node would look for OpenSSL's settings where it was first installed.
        write_layout(draft / "layout", debian, node, own, env=[path, "OPENSSL_CONF=/dev/null"])

    held = await Shelf(Home.from_environment().cache / "test-images", 2).obtain("node-1", make, lambda: None)
    held.release()
    return held.path / "layout"


class Registry:
    def __init__(self, port):
        self.host = f"127.0.0.1:{port}"
        self.auth = b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        self.env = {"DOCKER_AUTH_CONFIG": json.dumps({"auths": {self.host: {"auth": self.auth}}})}

    def push(self, layout, name, *flags):
        """Returns what `--image` takes."""
        login = ("--dest-tls-verify=false", f"--dest-creds={USER}:{PASSWORD}")
        skopeo_copy(f"oci:{layout}", f"docker://{self.host}/{name}", *login, *flags)
        return f"{self.host}/{name}"


@contextmanager
def running_registry(path):
    port = free_port()
    (path / "users").write_bytes(
        b"%b:%b\n" % (USER.encode(), bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)))
    )
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(path / "data")}},
        "http": {"addr": f"127.0.0.1:{port}"},
        "auth": {"htpasswd": {"realm": "tests", "path": str(path / "users")}},
    }
    (path / "config.yml").write_text(json.dumps(settings))

    def answers():
        assert server.poll() is None, (path / "log").read_text()
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True
        return False

    argv = [_registry_program(), "serve", path / "config.yml"]
    with (path / "log").open("wb") as log, subprocess.Popen(argv, stdout=log, stderr=log, env={}) as server:
        try:
            eventually(answers)
            yield Registry(port)
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


def _registry_program():
    """Debian's, unpacked and not installed: its package would start a daemon on every address."""
    program = Home.from_environment().cache / "test-programs/docker-registry"
    if not program.exists():
        work = program.with_name(f".docker-registry-{os.getpid()}")
        work.mkdir(parents=True)
        subprocess.run(
            ["apt-get", "-qq", "-oAPT::Sandbox::User=root", "download", "docker-registry"],
            cwd=work,
            check=True,
        )
        subprocess.run(["dpkg-deb", "--extract", *work.glob("*.deb"), work], check=True)
        (work / "usr/bin/docker-registry").rename(program)
        shutil.rmtree(work)
    return program


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
