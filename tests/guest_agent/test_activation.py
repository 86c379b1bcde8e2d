import asyncio
import re
import socket

import pytest

from taskcell.vm.guest import Command, Exit, GuestRefusal
from taskcell_guest.wire import VERSION
from taskcell_guest.wire.frames import Frame, Kind
from taskcell_guest.wire.link import Link

pytestmark = pytest.mark.fast


async def test_the_guest_gets_its_identity_once(guest, sh):
    assert await sh("hostname; cat /etc/hostname") == "cell\ncell"
    assert await sh("getent ahostsv4 cell | head -c 9") == "127.0.1.1"
    assert re.fullmatch("[0-9a-f]{32}", await sh("cat /etc/machine-id"))
    with pytest.raises(GuestRefusal, match="active already"):
        await guest.activate("again")


async def test_a_resident_outlives_its_host_and_moves_onto_the_image(visit):
    async with visit() as guest, await guest.exec(Command(["sh"], cwd="/", resident="shell")) as shell:
        await shell.write(b"echo kept >/tmp/note; ls -d /opt/venv 2>/dev/null || echo no image\n")
        assert await anext(shell.output()) == ("stdout", b"no image\n")
        await shell.detach()
    async with visit() as guest:
        await guest.activate("cell")
        with pytest.raises(GuestRefusal, match="running already"):
            await guest.exec(Command(["true"], resident="shell"))
        with pytest.raises(GuestRefusal, match="no resident"):
            await guest.attach("other")
        async with await guest.attach("shell") as shell:
            await shell.write(b"echo $(ls -d /opt/venv) $(cat /tmp/note) $(stat -c %U /tmp/note)\n")
            await shell.close_stdin()
            assert [output async for output in shell.output()] == [("stdout", b"/opt/venv kept agent\n")]
            assert await shell.wait() == Exit(0)


async def test_what_a_resident_says_while_detached_waits_for_the_next_host(guest, sh):
    await sh("mkfifo go")
    resident = await guest.exec(Command(["sh", "-c", "cat go; exit 3"], resident="late"))
    await resident.detach()
    await sh("echo hello >go")
    async with await guest.attach("late") as resident:
        assert [output async for output in resident.output()] == [("stdout", b"hello\n")]
        assert await resident.wait() == Exit(3)


async def test_a_hello_is_heard_in_the_middle_of_an_earlier_hosts_frame(vm):
    connection = await vm.dial()
    first, second = Frame(Kind.HELLO, VERSION, b"first"), Frame(Kind.HELLO, VERSION, b"second")
    half = bytes(Frame(Kind.DATA, 1, bytes(1000)))[:500]
    connection.sendall(bytes(first) + half + bytes(second) + bytes(second))
    link = Link(connection.detach())
    link.send(Frame(Kind.OPEN, 1, b"health\0{}"))
    assert [await link.receive(), await link.receive()] == [first, second]
    assert b"oom_kills" in (await link.receive()).payload
    link.close()


async def test_the_system_root_shares_the_workspace_but_not_the_images_programs(sh):
    await sh("echo a >/workspace/a; echo b >/tmp/b; echo c >~/c; echo d >/run/taskcell/dsh/d")
    await sh("rm /usr/bin/git; ! touch /opt/taskcell/new", user="root")
    seen = await sh("git init -q; cat a /tmp/b ~/c /run/taskcell/dsh/d", root="system")
    assert seen.split() == ["a", "b", "c", "d"]
    assert await sh("ls -A") == ".git\na"


async def test_bubblewrap_terminals_and_shared_memory_work_for_the_agent(sh):
    sandbox = "bwrap --ro-bind / / --dev /dev --proc /proc --bind /workspace /workspace --unshare-all"
    assert await sh(f"{sandbox} sh -c 'touch made && ! touch /tmp/x'; ls") == "made"
    script = "import multiprocessing, os; multiprocessing.Lock(); print(os.ttyname(os.openpty()[1]))"
    assert await sh(f"python3 -c '{script}'") == "/dev/pts/0"


CLIENT = """
import socket, sys
client = socket.socket(int(sys.argv[1]))
client.connect(("127.0.0.1", 7700) if client.family == socket.AF_INET else "/run/taskcell/bridge.sock")
client.sendall(b"x" * 2_000_000)
client.shutdown(socket.SHUT_WR)
print(client.makefile().read())
"""


@pytest.mark.parametrize(("service", "family"), [("model", socket.AF_INET), ("bridge", socket.AF_UNIX)])
async def test_a_local_connection_reaches_the_hosts_service(visit, service, family):
    async def count(stream):
        total = 0
        while data := await stream.read():
            total += len(data)
        await stream.write(f"{stream.request.service} got {total}".encode())

    async with visit(**{service: count}) as guest:
        await guest.activate("cell")
        client = Command(["python3", "-c", CLIENT, str(family.value)])
        for done in await asyncio.gather(guest.run(client), guest.run(client)):
            assert done.stdout == f"{service} got 2000000\n".encode()


async def test_running_out_of_memory_is_reported_and_survived(guest):
    assert (await guest.health()).oom_kills == 0
    assert (await guest.run(Command(["tail", "/dev/zero"]))).exit == Exit(137, oom=True)
    assert (await guest.health()).oom_kills >= 1
    assert (await guest.run(Command(["false"]))).exit == Exit(1)


async def test_a_full_disk_is_remembered_after_the_writer_has_cleaned_up(guest, sh):
    await sh("echo No space left on device")
    assert not (await guest.health()).disk_full
    await sh("cat /dev/zero >big || sleep 0.5; rm big")
    assert (await guest.health()).disk_full


async def test_the_fast_lane_has_neither_the_code_nor_the_right_to_touch_the_kernel(guest, sh):
    capabilities = int(await sh("grep CapBnd /proc/1/status | cut -f2"), 16)
    assert [bit for bit in (16, 22, 25) if capabilities >> bit & 1] == []  # modules, reboot, the clock
    loaded = "import sys, taskcell_guest.agent; print('taskcell_guest.machine' in sys.modules)"
    assert await sh(f'python3 -c "{loaded}"', root="system") == "False"
    done = await guest.run(Command(["python3", "-m", "taskcell_guest"], root="system"))
    assert b"only as the first process" in done.stderr


async def test_a_primed_guest_keeps_its_residents_and_no_litter_and_is_named_later(visit):
    async with visit() as guest:
        async with await guest.exec(Command(["cat"], cwd="/", resident="warm")) as resident:
            await resident.detach()
        await guest.prime()
        await guest.activate("later")
        script = "cat /etc/hostname /etc/ssl/taskcell.pem; find /tmp /workspace ~ -mindepth 1; ps -eo comm="
        done = await guest.run(Command(["sh", "-ec", script]))
        assert done.stdout.split() == [b"later", b"python3", b"cat", b"sh", b"ps"]
        with pytest.raises(GuestRefusal, match="active already"):
            await guest.prime()
