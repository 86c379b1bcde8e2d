import pytest

from taskcell.run.guests.witness import Quota, witnessing
from taskcell.vm.guest import Command
from taskcell.vm.launcher import Launcher
from taskcell_guest.witness.messages import MAX_PATH
from tests.support.dsh import bash, dsh_in_guest
from tests.support.vms import until
from tests.support.witnesses import WitnessJournal, witnessed

pytestmark = pytest.mark.fast

NO_PROCESSES = ("processes", "unavailable", None)


async def test_changes_are_told_in_order_with_the_workloads_paths(guest, sh):
    await sh("echo old >old")
    script = "mkdir d; echo 1 >d/a; mv d e; mv e/a b; echo 2 >>old; rm b; : >/tmp/t; : >~/h"
    seen = await witnessed(guest, script)
    assert seen.files == [
        "created /workspace/d/",
        "created /workspace/d/a",
        "renamed /workspace/d/ /workspace/e/",
        "renamed /workspace/e/a /workspace/b",
        "written /workspace/old",
        "removed /workspace/b",
        "created /tmp/t",
        "created /home/agent/h",
    ]


async def test_a_shared_kernels_processes_are_a_gap_and_not_watched(guest):
    seen = await witnessed(guest, "/bin/true")
    assert (seen.processes, seen.gaps) == ([], [NO_PROCESSES])


async def test_the_overlays_bookkeeping_does_not_show(guest):
    script = """
        echo x >>/etc/passwd; rm /etc/issue; echo x >/etc/issue; : >/usr/share/new
        mv /etc/issue.net /etc/moved; rmdir /srv; mkdir /srv; rm -r /etc/skel
    """
    seen = await witnessed(guest, script, user="root")
    assert [change for change in seen.files if "/etc/skel/." not in change] == [
        "written /etc/passwd",
        "removed /etc/issue",
        "created /etc/issue",
        "created /usr/share/new",
        "written /etc/issue.net",
        "renamed /etc/issue.net /etc/moved",
        "removed /srv/",
        "created /srv/",
        "removed /etc/skel/",
    ]
    assert "removed /etc/skel/.bashrc" in seen.files


async def test_files_in_a_removed_tree_keep_their_paths(guest, sh):
    await sh("mkdir -p a/b/c; touch a/b/c/f")
    seen = await witnessed(guest, "rm -r a")
    assert seen.files == [f"removed /workspace/{path}" for path in ("a/b/c/f", "a/b/c/", "a/b/", "a/")]
    assert seen.gaps == [NO_PROCESSES]


async def test_odd_and_long_names_are_spelt_out_and_cut(guest):
    deep = "/".join(["n" * 200] * 8)
    seen = await witnessed(guest, f""": >"$(printf 'a\\377\\nb')"; mkdir -p {deep}""")
    assert seen.files[0] == "created /workspace/a\\xff\nb"
    assert seen.files[-1] == "created " + f"/workspace/{deep}"[: MAX_PATH - 1] + "…"


async def test_the_harnesss_state_and_this_machines_files_are_left_out(guest, sh, tmp_path):
    await sh("mkdir ~/.taskcell")
    seen = WitnessJournal()
    async with witnessing(guest, seen, "vm-1", Quota()):
        (tmp_path / "outside").write_text("x")
        await sh(": >/run/taskcell/dsh/state; : >~/.taskcell/index; : >inside")
        await until(lambda: seen.files)  # a batch comes without waiting for the end
    assert seen.files == ["created /workspace/inside"]


async def test_a_flood_while_the_log_is_slow_becomes_a_gap_and_holds_up_no_command(guest, sh):
    class Stuck(WitnessJournal):
        stuck = True

        async def append(self, event):
            await until(lambda: not self.stuck)
            return await super().append(event)

    seen = Stuck()
    flood = "import os\nfor n in range(40_000): os.rename(str(n), str(n + 1))"
    await sh(": >0")
    async with witnessing(guest, seen, "vm-1", Quota()):
        assert (await guest.run(Command(["python3", "-c", flood]))).exit.code == 0
        seen.stuck = False
        await until(lambda: ("files", "overflow", None) in seen.gaps)
    assert seen.files[0] == "renamed /workspace/0 /workspace/1"
    assert len(seen.files) < 40_000


async def test_of_a_dsh_turn_only_the_tools_work_shows(vm_home, namespace_driver, images):
    seen = WitnessJournal()
    async with (
        dsh_in_guest(Launcher(vm_home, namespace_driver, images), images) as task,
        witnessing(task.guest, seen, "vm-1", Quota()),
    ):
        await task.play(bash("echo hi >made; seq 200000"))
    assert seen.files == ["created /workspace/made"]
