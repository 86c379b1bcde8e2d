"""What stays of a setup's disk, on folders laid out as a guest's are."""

import base64
import hashlib
import json
import os
import subprocess
import sys
import time

import pytest

from taskcell_guest.seed import layers, restore_kept, retire_upper
from taskcell_guest.sifting import sift

SITE = "upper/opt/venv/lib/python3.11/site-packages"
BUILT_WITH = "tmp/pip-build-env-x/overlay/lib/python3.11/site-packages"
SOURCE = "def add(a, b):\n    return a - b\n"
INSTALLED = {
    "workspace/node_modules/dep/index.js": "",
    "workspace/packages/a/node_modules/other/index.js": "",
    "workspace/node_modules/.package-lock.json": "{}",
}
MANIFESTS = {"package.json": '{"scripts": {"prepare": "husky"}}', "packages/a/package.json": "{}"}


def write(disk, files):
    for name, text in files.items():
        (disk / name).parent.mkdir(parents=True, exist_ok=True)
        (disk / name).write_text(text)


def package(name, files, site=SITE):
    info = f"{name}-1.0.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py2-none-any\nTag: py3-none-any\n",
    }
    digests = {path: hashlib.sha256(text.encode()).digest() for path, text in files.items()}
    rows = [
        f"{path},sha256={base64.urlsafe_b64encode(sha).decode()[:-1]},1\n" for path, sha in digests.items()
    ]
    files[f"{info}/RECORD"] = "".join(rows) + f"{info}/RECORD,,\n"
    return {os.path.normpath(f"{site}/{path}"): text for path, text in files.items()}


def sifted(disk, *steps, tracked=None, setup="install"):
    """The files that the next guest finds, and the clients that may go offline."""
    for name in ("workspace", "home/agent", "upper", "tmp"):
        (disk / name).mkdir(parents=True)
    write(disk / "workspace", tracked or {})
    for number, files in enumerate(steps):
        time.sleep(0.02 * bool(number))  # past the file system's clock tick
        write(disk, files)
    blobs = {path: b"blob %d\0%b" % (len(text), text.encode()) for path, text in (tracked or {}).items()}
    offline = sift(disk, setup, {path: hashlib.sha1(blob).hexdigest() for path, blob in blobs.items()})
    restore_kept(disk)
    found = {str(path.relative_to(disk)) for path in disk.rglob("*") if path.is_file()}
    return {path for path in found if not path.startswith(("tmp/", "discarded/"))}, offline


def test_only_objects_caches_and_dependencies_stay(tmp_path):
    staying = {
        "home/agent/.taskcell/git/objects/pack/a.pack": "",
        "home/agent/.npm/_cacache/index": "",
        "workspace/.pnpm-store/v10/files/00/a": "",
        "home/agent/go/pkg/mod/dep/go.mod": "",
        "upper/usr/local/cargo/registry/dep.crate": "",
        "workspace/.venv/pyvenv.cfg": "home = /usr/bin\n",
        **package("dep", {"dep.py": "x = 1", "../../../bin/dep": "#!"}),
        **package("inner", {"inner.py": ""}, "workspace/.venv/lib/python3.11/site-packages"),
    }
    going = (
        *("workspace/dist/calc.js", "workspace/__pycache__/calc.pyc", "workspace/.git/config"),
        *("home/agent/.taskcell/git/index", "home/agent/.built", "home/agent/go/bin/calc"),
        *("upper/var/lib/postgresql/data", "upper/opt/venv/bin/calc", f"{SITE}/copied.py"),
    )
    tracked = {"calc.py": SOURCE, "pkg/mod/own.go": "", ".yarn/cache/dep.zip": ""}
    assert sifted(tmp_path, staying | dict.fromkeys(going, ""), tracked=tracked) == (set(staying), [])


@pytest.mark.parametrize(
    ("files", "offline"),
    [
        (package("own", {"o.so": "", "own-1.0.dist-info/direct_url.json": '{"url": "file:///x"}'}), ["pip"]),
        (package("own", {"o.so": ""}) | {"tmp/built/own-1.0-py3-none-any.whl": ""}, ["pip"]),
        (package("own", {"calc.py": SOURCE}), []),
        (package("own", {"dep.py": "as it came"}) | {f"{SITE}/dep.py": "patched"}, []),
        (package("own", {"dep.py": ""}, "workspace/vendor"), []),
    ],
    ids=["from a folder", "from its own wheel", "holds a tracked file", "patched", "with --target"],
)
def test_a_python_package_that_may_hold_the_repositorys_code_goes(tmp_path, files, offline):
    backend = package("backend", {"backend.py": ""}, BUILT_WITH)
    found, clients = sifted(tmp_path, files | backend, tracked={"calc.py": SOURCE})
    assert ({path for path in found if not path.endswith(".whl")}, clients) == (set(), offline)


def test_what_pip_built_with_can_be_installed_again_with_no_index(tmp_path):
    backend = package("backend", {"backend.py": "x = 1", "../../../bin/tool": "binary"}, BUILT_WITH)
    [wheel], _ = sifted(tmp_path / "disk", backend)
    assert wheel == "home/agent/.taskcell/wheels/backend-1.0-py2.py3-none-any.whl"
    pip = [sys.executable, "-m", "pip", "--isolated", "install", "-q", "--no-index", "--no-compile"]
    subprocess.run([*pip, "--prefix", tmp_path / "new", tmp_path / "disk" / wheel], check=True)
    assert (tmp_path / "new/bin/tool").read_text() == "binary"
    assert [path.read_text() for path in (tmp_path / "new").rglob("backend.py")] == ["x = 1"]


def test_a_wheel_that_pip_built_from_a_local_archive_leaves_its_cache(tmp_path):
    origins = {"local": "file:///workspace/own.tar.gz", "remote": "https://index.test/dep.tar.gz"}
    files = {f"home/agent/.cache/pip/wheels/{k}/origin.json": json.dumps(url) for k, url in origins.items()}
    assert sifted(tmp_path, files)[0] == {"home/agent/.cache/pip/wheels/remote/origin.json"}


def test_node_modules_stay_without_the_caches_of_build_tools(tmp_path):
    built = {"workspace/node_modules/.cache/tsconfig.tsbuildinfo": ""}
    assert sifted(tmp_path, INSTALLED, built, tracked=MANIFESTS)[0] == set(INSTALLED)


@pytest.mark.parametrize(
    ("later", "manifest", "setup"),
    [
        ({"workspace/node_modules/dep/index.js": "patched"}, "{}", "npm install"),
        ({"workspace/node_modules/own/index.js": "copied"}, "{}", "npm install"),
        ({"workspace/node_modules/.prisma/client.js": ""} | INSTALLED, "{}", "npm install"),
        ({}, '{"dependencies": {"b": "file:../b"}}', "yarn"),
        ({}, '{"scripts": {"prepare": "tsc"}}', "yarn"),
        ({}, "not JSON", "yarn"),
        ({}, "{}", "npm ci"),
    ],
)
def test_node_modules_go_whole_if_any_part_may_come_from_the_repository(tmp_path, later, manifest, setup):
    tracked = MANIFESTS | {"packages/a/package.json": manifest}
    assert sifted(tmp_path, INSTALLED, later, tracked=tracked, setup=setup)[0] == set()


def test_a_link_leads_the_sifting_nowhere(tmp_path):
    write(tmp_path, {"outside/.cache/pip/a": "", "outside/b": ""})
    for name in ("workspace", "home/agent", "upper", "tmp"):
        (tmp_path / "disk" / name).mkdir(parents=True)
    (tmp_path / "disk/home/agent/.taskcell").symlink_to(tmp_path / "outside")
    sift(tmp_path / "disk", "", {})
    assert list((tmp_path / "disk/kept/home/agent").iterdir()) == []
    assert (tmp_path / "outside/b").exists()


def test_each_earlier_guests_changes_lie_above_those_before(tmp_path):
    for made in ("prepare", "setup"):
        write(tmp_path, {f"upper/{made}": ""})
        retire_upper(tmp_path)
    assert [os.listdir(layer) for layer in layers(tmp_path)] == [["setup"], ["prepare"]]


@pytest.mark.parametrize("source", ["main.go", "include/a.h", "lib/a.cpp", "a_amd64.S", ".gitmodules"])
def test_gos_build_cache_stays_only_where_cgo_can_include_nothing(tmp_path, source):
    built, module = "home/agent/.cache/go-build/00/a-d", "home/agent/go/pkg/mod/dep/go.mod"
    found, _ = sifted(tmp_path, {built: "", module: ""}, tracked={source: ""})
    assert found == ({built, module} if source == "main.go" else {module})
