import errno
import hashlib
import random

import pytest

from taskcell.core.units import MIB
from taskcell.vm.guest import GuestRefusal

pytestmark = pytest.mark.fast


async def fetch(guest, path, limit=16 * MIB):
    return b"".join([data async for data in guest.get(path, limit)])


@pytest.mark.parametrize("size", [0, 5 * MIB + 1])
async def test_a_file_comes_back_as_it_went_in(guest, sh, size):
    content = random.Random(size).randbytes(size)
    await guest.put("/workspace/new/file", content, mode=0o751)
    assert await sh("stat -c '%U %a' new new/file") == "agent 755\nagent 751"
    assert await fetch(guest, "/workspace/new/file", limit=size) == content


async def test_an_upload_that_breaks_off_leaves_the_old_file(guest, sh):
    async def content():
        yield bytes(MIB)
        raise RuntimeError

    await guest.put("/workspace/file", b"old")
    with pytest.raises(RuntimeError):
        await guest.put("/workspace/file", content())
    assert await sh('until [ "$(ls -A)" = file ]; do sleep 0.05; done; cat file', timeout=20) == "old"


async def test_an_upload_has_only_its_users_rights(guest):
    with pytest.raises(GuestRefusal, match="Permission denied: '/etc/new'") as refusal:
        await guest.put("/etc/new", bytes(4 * MIB))
    assert refusal.value.errno == errno.EACCES
    await guest.put("/etc/new", b"by root", user="root")
    assert await fetch(guest, "/etc/new") == b"by root"


async def test_an_upload_that_fills_the_disk_says_so(guest, sh):
    with pytest.raises(GuestRefusal) as refusal:
        await guest.put("/workspace/big", bytes(80 * MIB))
    assert refusal.value.errno == errno.ENOSPC
    assert await sh("ls -A") == ""
    assert (await guest.health()).disk_full


async def test_a_download_is_refused_with_its_cause(guest, sh):
    await sh("mkfifo fifo; ln -s /etc/shadow link; head -c 1001 /dev/zero >big")
    causes = {"missing": errno.ENOENT, "fifo": errno.EINVAL, "link": errno.EACCES, "big": errno.EFBIG}
    for name, cause in causes.items():
        with pytest.raises(GuestRefusal, match=name) as refusal:
            await fetch(guest, f"/workspace/{name}", limit=1000)
        assert refusal.value.errno == cause


async def test_many_files_are_laid_in_one_call_as_their_user(guest, sh, tmp_path):
    (large := tmp_path / "large").write_bytes(content := random.Random(1).randbytes(MIB + 1))
    await sh("echo longer than what follows >old; ln -s /tmp/elsewhere link")
    files = {"old": b"1", "large": large, "a/b/empty": b"", "link": b"2"}
    await guest.lay(["/workspace/bare"], {f"/workspace/{name}": data for name, data in files.items()})
    assert await sh("cat old a/b/empty link; ls /tmp bare") == "12/tmp:\n\nbare:"
    assert await sh("sha256sum <large") == f"{hashlib.sha256(content).hexdigest()}  -"
    assert await sh("find . ! -user agent -o ! -group agent") == ""


async def test_laying_has_only_the_users_rights_and_leaves_the_agent_its_own(guest, sh):
    await sh("mkdir /tmp/roots; ln -s /tmp/roots way", user="root")
    with pytest.raises(GuestRefusal, match="Permission denied"):
        await guest.lay([], {"/workspace/way/file": b"x"})
    await guest.lay([], {"/workspace/way/file": b"x"}, "root")
    assert await sh("stat -c %U:%G /tmp/roots/file") == "root:root"


async def test_laying_more_than_the_disk_holds_is_refused_and_noticed(guest):
    with pytest.raises(GuestRefusal, match="No space left"):
        await guest.lay([], {"/workspace/large": bytes(65 * MIB)})
    assert (await guest.health()).disk_full
