import asyncio
import shutil
import ssl
import subprocess
from contextlib import asynccontextmanager, closing

import pytest

from taskcell.core.units import MIB
from taskcell.run.guests.equip import equip
from taskcell.vm import disks
from taskcell.vm.driver import VmSize, VmSpec
from taskcell.vm.guest import Command, GuestRefusal, connect
from taskcell_guest.forward import splice
from taskcell_images.programs import find
from tests.support.certificates import authority
from tests.support.far_side import FarSide

pytestmark = pytest.mark.fast

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
FETCH = "python3 -c 'import {0}; {0}.{1}(\"https://one.test\")'"
CLIENTS = (
    "curl -sSf https://one.test",
    "curl -sSf --capath /etc/ssl/certs --cacert /etc/ssl/certs/ISRG_Root_X1.pem https://one.test",
    "git ls-remote git@one.test:owner/repo.git",
    "git ls-remote ssh://git@one.test/owner/repo.git",
    FETCH.format("urllib.request", "urlopen"),
    FETCH.format("pip._vendor.requests", "get"),
)


@pytest.fixture
def far():
    return FarSide()


@pytest.fixture
async def guest(visit, far):
    async with visit(**far.services) as guest:
        await guest.activate("cell")
        yield guest


@pytest.fixture
async def ca(far, tmp_path):
    """Every connection from the guest ends at a TLS server of ours, which has this certificate."""
    ca, context = authority("Run CA"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (tmp_path / "server.pem").write_bytes(ca.pem + ca.key_pem)
    context.load_cert_chain(tmp_path / "server.pem")

    async def answer(reader, writer):
        with closing(writer):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")

    async def relay(stream):
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        with closing(writer):
            await splice(stream, reader, writer)

    with closing(await asyncio.start_server(answer, "127.0.0.1", ssl=context)) as server:
        far.serve = relay
        yield ca


async def test_unconfigured_clients_trust_the_authority_until_another_replaces_it(guest, sh, ca):
    public = await sh(f"cat {BUNDLE}")
    namesake = authority("Run CA")
    env = await equip(guest, ca_pem=authority("Extra").pem + ca.pem, files={}, git_hosts=["one.test"])
    await sh("\n".join(CLIENTS), env=env)
    await sh(CLIENTS[0])

    await equip(guest, ca_pem=namesake.pem, files={})
    for client in CLIENTS[:2]:
        assert (await guest.run(Command(["sh", "-c", client], env=env))).exit.code == 60
    assert await sh(f"cat {BUNDLE}") == f"{public}\n{namesake.pem.decode()}".strip()
    assert await sh("grep -c include /etc/gitconfig; find /etc/ssl/certs -xtype l") == "1"


async def test_the_authority_survives_a_rebuild_of_the_stores_and_can_still_be_withdrawn(guest, sh, ca):
    await equip(guest, ca_pem=ca.pem, files={})
    await sh("update-ca-certificates --fresh", user="root")
    await sh(CLIENTS[0])
    await equip(guest, ca_pem=authority("Next").pem, files={})
    assert await sh(f"{CLIENTS[1]} || echo $?; {CLIENTS[0]} || echo $?") == "60\n60"
    assert await sh("find /etc/ssl/certs -xtype l") == ""


async def test_an_image_without_stores_gets_them_and_a_jdk_and_files_are_served(guest, sh, ca):
    store = "/opt/jdk/lib/security/cacerts"
    await sh(f"rm -r /etc/ssl/certs; install -D /dev/null {store}", user="root")
    files = {"/etc/new/tool.conf": b"\xff", "/home/agent/.tool/conf": b""}
    await equip(guest, ca_pem=ca.pem, files=files)
    await sh(f"{CLIENTS[0]}; grep -q 'Run CA' {store}; grep -q 'ISRG Root' {store}")
    await sh("test -d /usr/share/man/man1; test -f /etc/ssl/certs/*.pem")  # what apt's JDK needs
    assert await sh("stat -c %U:%s /etc/new/tool.conf ~/.tool/conf; touch ~/.tool/x") == "root:1\nagent:0"
    with pytest.raises(GuestRefusal, match="Read-only"):
        await equip(guest, ca_pem=ca.pem, files={"/opt/taskcell/new": b""})


async def test_a_copy_of_a_frozen_disk_has_the_changed_image_and_empty_folders(
    namespace_driver, images, tmp_path
):
    @asynccontextmanager
    async def start(name, disk):
        (tmp_path / name).mkdir()
        files = (file.path for file in (images.kernel, images.initramfs, images.system, images.root))
        spec = VmSpec(name, tmp_path / name, VmSize(1, 256 * MIB), *files, disk)
        async with namespace_driver.boot(spec) as vm, connect(vm, {}, patience=2) as guest:
            await guest.activate(name)
            yield guest

    disk, copy = tmp_path / "disk", tmp_path / "copy"
    await disks.make_scratch(disk, 64 * MIB)
    async with start("first", disk) as guest:
        script = "echo kept | tee /opt/new a /tmp/b /home/agent/c; rm /usr/bin/less; sleep 600 >/opt/open &"
        assert (await guest.run(Command(["sh", "-ec", script], user="root"))).exit.code == 0
        await guest.freeze()
        shutil.copy(disk, copy)
    assert b": clean," in subprocess.check_output([find("e2fsck"), "-n", copy])
    subprocess.run([find("e2fsck"), "-nf", copy], check=True)
    async with start("second", copy) as guest:
        script = "cat /opt/new /etc/hostname; which less; find /workspace /tmp /home/agent -mindepth 1"
        assert (await guest.run(Command(["sh", "-c", script]))).stdout == b"kept\nsecond\n"
