"""Real skopeo, umoci and mkfs.erofs, on layers that are made here."""

import hashlib
import json
import os
import re
import socket
import subprocess
import sys
import tarfile
import tempfile
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from taskcell_images import ImageError, oci
from taskcell_images.errors import ProgramFailed
from taskcell_images.oci.archive import unwrap
from taskcell_images.oci.documents import Configuration, Manifest, parse
from taskcell_images.oci.fitness import require_fit
from taskcell_images.oci.fitting import fit
from taskcell_images.oci.jail import has_walls, open_jail
from taskcell_images.oci.survey import survey
from taskcell_images.oci.tree import Tree
from tests.support.oci import entry, folder, layer, link, shell_layer, skopeo_copy, write_layout

LIMITS = oci.Limits()
X86_64, ARM = (b"\x7fELF\x02" + bytes(13) + machine for machine in (b"\x3e\0", b"\xb7\0"))
GLIBC = {"lib64/ld-linux-x86-64.so.2": X86_64, "lib64/libc.so.6": X86_64 + b"\0GLIBC_2.9\0GLIBC_2.36\0"}


async def converted(path, *layers, limits=LIMITS):
    write_layout(path / "layout", *layers)
    await oci.convert(oci.Source(None, str(path / "layout")), path / "out", limits)
    return oci.read_converted(path / "out")


def owner_and_mode(disk, path):
    said = subprocess.check_output(["dump.erofs", f"--path={path}", disk], text=True)
    return re.search(r"Uid: (\d+) +Gid: (\d+) +Access: (\d+)", said).groups()


def put_blob(layout, document):
    content = json.dumps(document).encode()
    digest = hashlib.sha256(content).hexdigest()
    (layout / "blobs/sha256" / digest).write_bytes(content)
    return {"digest": f"sha256:{digest}", "size": len(content)}


def make_index(layout, change=lambda manifest: None):
    """Of the layout's images, whose tags name their architectures."""
    index = json.loads((layout / "index.json").read_text())
    for listed in index["manifests"]:
        listed["platform"] = {"os": "linux", "architecture": listed.pop("annotations").popitem()[1]}
        manifest = json.loads((layout / "blobs" / listed["digest"].replace(":", "/")).read_text())
        change(manifest)
        listed |= put_blob(layout, manifest)
    whole = {"mediaType": "application/vnd.oci.image.index.v1+json", **put_blob(layout, index)}
    (layout / "index.json").write_text(json.dumps(index | {"manifests": [whole]}))
    return whole["digest"]


def tree_of(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
        (path / name).chmod(0o755)
    return Tree(path)


async def test_archives_and_layouts_are_told_apart_and_have_the_same_files(tmp_path):
    digest = write_layout(tmp_path / "layout", layer(entry("a")))
    skopeo_copy(f"oci:{tmp_path}/layout", f"oci-archive:{tmp_path}/oci.tar")
    skopeo_copy(f"oci:{tmp_path}/layout", f"docker-archive:{tmp_path}/docker.tar")
    (tmp_path / "docker.tar").rename(tmp_path / "a: b.tar")
    (tmp_path / "text.tar").write_text("no image")

    async def identify(name):
        return await oci.identify(oci.Source(None, str(tmp_path / name)), tmp_path / "scratch", LIMITS)

    layout, archive, docker = [await identify(name) for name in ("layout", "oci.tar", "a: b.tar")]
    assert layout == archive == replace(docker, manifest=digest)
    for name, fix in (("text.tar", "docker save"), ("absent", "Check the path")):
        with pytest.raises(ImageError, match=fix):
            await identify(name)
    assert not any((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE, tarfile.REGTYPE])
def test_an_archive_gives_up_only_the_plain_files_of_a_layout(tmp_path, kind):
    strays = (entry("blobs/new", b"x"), entry("../new", b"x"), entry(f"{tmp_path}/new", b"x"))
    (tmp_path / "a.tar").write_bytes(
        layer(entry("./index.json"), entry("blobs", kind=kind, to=str(tmp_path)), *strays)
    )

    with nullcontext() if kind == tarfile.REGTYPE else pytest.raises(ImageError, match="a link or a device"):
        unwrap(tmp_path / "a.tar", tmp_path / "layout", 100, LIMITS)

    assert sorted(path.name for path in tmp_path.rglob("*") if not path.is_dir()) == ["a.tar", "index.json"]


async def test_links_in_a_layer_lead_nowhere_outside_its_root(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "kept").write_text("as it was")
    links = layer(
        link("absolute", str(outside)),
        link("relative", "../" * 30 + str(outside)),
        *(link(name, str(outside)) for name in ("home", "opt", "run", "workspace")),
        link("etc/passwd", str(outside / "kept")),
        link("usr/bin", str(outside)),
        entry("disk", kind=tarfile.BLKTYPE, mode=0o666),
    )
    through = layer(
        entry("absolute/.wh.kept"),
        entry("absolute/new", b"x"),
        entry("relative/kept", b"changed"),
        entry(str(outside / "named"), b"x"),
    )

    result = await converted(tmp_path, shell_layer(), links, through)

    assert {path.name: path.read_text() for path in outside.iterdir()} == {"kept": "as it was"}
    assert sorted(os.listdir(result.disk.parent)) == ["disk.erofs", "image.json"]
    assert b"as it was" not in result.disk.read_bytes()


async def test_a_hard_link_reaches_no_file_of_the_host(tmp_path):
    (tmp_path / "private").write_text("the host's")
    linking = layer(link("up", str(tmp_path)), entry("taken", kind=tarfile.LNKTYPE, to="up/private"))
    with pytest.raises(ImageError, match="could not be unpacked"):
        await converted(tmp_path, linking)
    assert (tmp_path / "private").stat().st_nlink == 1
    assert not any((tmp_path / "out").iterdir())


async def test_the_jail_writes_to_its_own_folder_only_and_stops_what_grows_or_stalls(tmp_path):
    if not has_walls():
        pytest.skip("this machine denies bwrap its namespaces")
    async with open_jail(tmp_path, replace(LIMITS, size=1000)) as jail:
        await jail.run("touch", "inside")
        with pytest.raises(ProgramFailed, match="Read-only"):
            await jail.run("touch", tmp_path / "outside")
        with pytest.raises(ImageError, match="Use a smaller image"):
            await jail.run("sh", "-c", "truncate -s 1M downloads/layer; sleep 600")
    async with open_jail(tmp_path, replace(LIMITS, seconds=0.1)) as jail:
        with pytest.raises(ImageError, match="took more than"):
            await jail.run("sleep", "600")
    assert not any(tmp_path.iterdir())


async def test_an_image_that_is_not_the_pinned_one_is_refused(tmp_path):
    source = oci.Source("oci", str(tmp_path / "layout"))
    write_layout(tmp_path / "layout", layer(entry("a")))
    pinned = await oci.identify(source, tmp_path, LIMITS)
    write_layout(tmp_path / "layout", layer(entry("b")))
    with pytest.raises(ImageError, match="has changed since"):
        await oci.convert(source, tmp_path / "out", LIMITS, pinned.configuration)

    write_layout(tmp_path / "layout", layer(entry("b")), rootfs={"diff_ids": ["sha256:" + "0" * 64]})
    with pytest.raises(ImageError, match="layer 1 does not match its digest"):
        await oci.convert(source, tmp_path / "out", LIMITS)


async def test_an_index_gives_its_amd64_image_and_zstd_layers_are_read(tmp_path):
    layout = tmp_path / "layout"
    skopeo = ("--dest-compress-format=zstd", "--dest-compress-level=1")
    for architecture in ("arm64", "amd64"):
        write_layout(
            tmp_path / architecture, shell_layer(), env=[f"FOR={architecture}"], architecture=architecture
        )
        skopeo_copy(f"oci:{tmp_path / architecture}", f"oci:{layout}:{architecture}", *skopeo)
    digest = make_index(layout)
    assert any(blob.read_bytes().startswith(b"\x28\xb5\x2f\xfd") for blob in layout.glob("blobs/*/*"))

    source = oci.Source(None, str(layout))
    pinned = await oci.identify(source, tmp_path, LIMITS)
    await oci.convert(source, tmp_path / "out", LIMITS, pinned.configuration)

    assert (pinned.manifest, oci.read_converted(tmp_path / "out").env["FOR"]) == (digest, "amd64")


async def test_an_index_cannot_hide_a_blob_that_would_be_fetched_from_a_url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as lure:
        urls = [f"http://127.0.0.1:{lure.getsockname()[1]}/"]
        write_layout(tmp_path / "layout", layer(entry("a")), tag="amd64")
        make_index(tmp_path / "layout", lambda manifest: manifest["config"].update(urls=urls))
        subprocess.run(["tar", "-cf", tmp_path / "image.tar", "-C", tmp_path / "layout", "."], check=True)
        with pytest.raises(ImageError, match="URLs of their own"):
            await oci.identify(oci.Source(None, str(tmp_path / "image.tar")), tmp_path, LIMITS)


async def test_owners_and_modes_reach_the_disk_and_set_id_bits_do_not(tmp_path):
    owned = layer(
        folder("srv", 0o2550, owner=(33, 70000)),
        entry("srv/closed", mode=0, owner=(0, 42)),
        link("srv/link", "closed", mode=0o777, owner=(33, 70000)),
        entry("usr/bin/sudo", mode=0o4755),
    )
    result = await converted(tmp_path, shell_layer(), owned)

    shown = partial(owner_and_mode, result.disk)
    assert shown("/srv")[:2] == shown("/srv/link")[:2] == ("33", "70000")
    assert (shown("/srv/closed"), shown("/usr/bin/sudo")) == (("0", "42", "0000"), ("0", "0", "0755"))
    assert "sudo does not work" in " ".join(result.notices)


@pytest.mark.long
def test_an_ordinary_user_of_the_host_gets_the_same_owners():
    ordinary = {"user": 54321, "group": 54321, "extra_groups": [], "cwd": "/"}
    reach = ["test", "-x", sys.executable, "-a", "-r", oci.__file__]
    if os.geteuid() or subprocess.run(reach, **ordinary).returncode:
        pytest.skip("it needs root, and a checkout that another user can read")
    program = (
        "import asyncio, pathlib, sys; from taskcell_images import oci; here = pathlib.Path(sys.argv[1]); "
        "asyncio.run(oci.convert(oci.Source(None, str(here / 'layout')), here / 'out', oci.Limits()))"
    )
    with tempfile.TemporaryDirectory() as name:
        closed = layer(folder("srv", 0o500, owner=(33, 70000)), entry("srv/a", b"x", mode=0, owner=(5, 0)))
        write_layout(Path(name, "layout"), shell_layer(), closed)
        os.chown(name, 54321, 54321)
        subprocess.run([sys.executable, "-Bc", program, name], check=True, **ordinary)

        shown = [owner_and_mode(Path(name, "out/disk.erofs"), path) for path in ("/srv", "/srv/a", "/bin/sh")]
        assert shown == [("33", "70000", "0500"), ("5", "0", "0000"), ("0", "0", "0755")]
        assert sorted(os.listdir(Path(name, "out"))) == ["disk.erofs", "image.json"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (layer(entry("a/../../x")), "outside its root"),
        (layer(entry("x", kind=tarfile.LNKTYPE, to="../x")), "outside its root"),
        (layer(link(".", "/etc")), "replaces the root"),
        (layer(entry("a/" * 100 + "x")), "folders deep"),
        (layer(entry("a", bytes(600)), entry("b", bytes(600))), "smaller image"),
        (layer(*(entry(f"{number}/a/b") for number in range(4))), "smaller image"),
        (layer(entry("a", bytes(600)))[:700], "not a sound tar"),
    ],
    ids=range(7),
)
def test_a_hostile_layer_is_refused_before_it_is_unpacked(tmp_path, content, reason):
    (tmp_path / "layer").write_bytes(content)
    with pytest.raises(ImageError, match=reason):
        survey([tmp_path / "layer"], replace(LIMITS, size=1000, files=10))


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"bin/sh": X86_64, "lib/ld-musl-x86_64.so.1": X86_64}, "musl"),
        ({"bin/sh": ARM, **GLIBC}, "not an x86-64 program"),
        (GLIBC, "no /bin/sh"),
        ({"bin/sh": X86_64}, "no glibc"),
        (
            {"bin/sh": X86_64, **GLIBC, "lib64/libc.so.6": X86_64 + b"\0GLIBC_2.17\0"},
            "is 2.17, and dsh needs",
        ),
    ],
)
def test_an_image_that_cannot_run_a_task_is_refused_with_the_reason(tmp_path, files, reason):
    with pytest.raises(ImageError, match=reason):
        require_fit(tree_of(tmp_path, files))


def test_manifests_and_configurations_that_cannot_work_are_refused():
    blob = {"digest": "sha256:" + "0" * 64}
    arm = {"os": "linux", "architecture": "arm64"}
    usable = {"os": "linux", "architecture": "amd64", "rootfs": {"diff_ids": [blob["digest"]]}}
    for reason, document in {
        "is malformed": {"config": {**blob, "URLs": ["https://elsewhere.test"]}},
        "URLs of their own": {"config": blob, "layers": [{**blob, "urls": ["https://elsewhere.test"]}]},
        "no format in use": {"schemaVersion": 1},
        "malformed": {"config": {"digest": "sha256:../../x"}},
    }.items():
        with pytest.raises(ImageError, match=reason):
            parse(Manifest, json.dumps(document).encode()).require_usable()
    with pytest.raises(ImageError, match="for linux/arm64"):
        parse(Manifest, json.dumps({"manifests": [{**blob, "platform": arm}]}).encode()).candidates()
    for reason, changes in {
        "for linux/arm64": arm,
        "no files": {"rootfs": {}},
        "NUL": {"config": {"Env": ["A=\0"]}},
        "256 layers": {"rootfs": {"diff_ids": [blob["digest"]] * 257}},
    }.items():
        with pytest.raises(ImageError, match=reason):
            parse(Configuration, json.dumps(usable | changes).encode()).require_usable(LIMITS)


def test_an_image_keeps_what_it_has_and_borrows_the_rest_once(tmp_path):
    own = {"tools/git": b"own", "etc/passwd": b"node:x:1000:1000::/home/node:/bin/sh", "workspace/a": b""}
    tree = tree_of(tmp_path, {"bin/sh": X86_64, **GLIBC, **own})

    env, notices = fit(tree, require_fit(tree), {"PATH": "/tools:/bin", "HOME": "/root", "A": "b"})

    path = "/tools:/bin:/usr/bin:/home/agent/.local/bin"
    assert env == {"PATH": path, "A": "b", "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    assert [("HOME" in notice, "/workspace" in notice) for notice in notices] == [
        (True, False),
        (False, True),
    ]
    assert fit(tree, require_fit(tree), env)[0] == env
    assert sorted(os.listdir(tmp_path / "usr/bin")) == ["bash", "bwrap"]
    users = (tmp_path / "etc/passwd").read_text().splitlines()
    assert [user.partition(":")[0] for user in users] == ["node", "root", "agent"]
