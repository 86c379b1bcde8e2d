"""Whole tasks on 50,000 files and 500 MB of history. With `-s`, it prints the figures that the docs give."""

import os
import random
import subprocess
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from taskcell.core.units import MIB
from tests.support.lanes import in_both_lanes
from tests.support.repos import BUGGY, FIX, git
from tests.support.servers import running_server
from tests.support.tasks import Tasks

pytestmark = pytest.mark.long

FILES, COMMITS, HISTORY = 50_000, 2000, 500 * 10**6
BOUND = 256 * MIB  # of each process, which is half of what one would need to hold the history
CHECK = (
    "python3 -B -c 'import test_calc; test_calc.test_add()' "
    f"&& test $(git ls-files src | wc -l) = {FILES} && test $(git rev-list --count HEAD) -gt {COMMITS}"
)


def source(number, version=0):
    name = f"{'test_' if number % 10 == 0 else ''}module_{number}.py"
    return f"src/p{number // 1000}/q{number // 50}/{name}", b"VALUE = %d, %d\n" % (number, version) * 20


def grow(repo, commits):
    """Each commit is an iterable of paths and contents. Compressing would take most of the time."""
    command = ["git", "-C", repo, "-c", "core.compression=0", "fast-import", "--quiet", "--depth=0"]
    parent = b"from refs/heads/main^0\n" if git(repo, "branch") else b""
    with subprocess.Popen(command, stdin=subprocess.PIPE) as importer:
        for files in commits:
            importer.stdin.write(
                b"commit refs/heads/main\ncommitter t <t@localhost> 0 +0000\ndata 0\n" + parent
            )
            parent = b""
            for path, content in files:
                importer.stdin.write(
                    b"M 644 inline %b\ndata %d\n%b\n" % (path.encode(), len(content), content)
                )
    assert importer.returncode == 0


@pytest.fixture
def repo(tmp_path):
    repo, chance = tmp_path / "large.git", random.Random(0)
    git(tmp_path, "init", "-q", "--bare", "--initial-branch=main", repo)
    grow(repo, [[*map(source, range(FILES)), *((path, text.encode()) for path, text in BUGGY.items())]])
    grow(
        repo,
        (
            [
                source(chance.randrange(FILES), n),
                (f"assets/{n % 20}.bin", chance.randbytes(HISTORY // COMMITS)),
            ]
            for n in range(COMMITS)
        ),
    )
    assert size_of(repo) > HISTORY
    return repo


def size_of(folder):
    return sum({(status := path.stat()).st_ino: status.st_size for path in folder.rglob("*.pack")}.values())


def family(pid):
    """With its descendants on the host. The fast lane's guests have mounts of their own."""
    with suppress(OSError):
        if os.readlink(f"/proc/{pid}/ns/mnt") == os.readlink("/proc/self/ns/mnt"):
            yield pid
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):
                    for child in children.read_text().split():
                        yield from family(int(child))


@contextmanager
def peaks_of(server):
    """The kernel's high-water marks of resident memory, read 20 times a second. Mapped files count."""
    peaks, stop = Counter(), threading.Event()

    def watch():
        while not stop.wait(0.05):
            together = 0
            for pid in family(server.pid):
                with suppress(OSError, KeyError):
                    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
                    status = {line.partition(":")[0]: line.split()[1:] for line in lines}
                    name = "server" if pid == server.pid else status["Name"][0]
                    if name in ("server", "git"):
                        peaks[name] = max(peaks[name], int(status["VmHWM"][0]) * 1024)
                        together += int(status["VmRSS"][0]) * 1024
            peaks["together"] = max(peaks["together"], together)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        stop.set()
        watcher.join()


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("lane", in_both_lanes())
def test_tasks_on_a_large_repository_take_bounded_memory_and_keep_its_history_once(
    lane, repo, tmp_path, request
):
    if lane == "fast":
        request.getfixturevalue("namespace_driver")
    wide = f"{FIX} && find src/p1 src/p2 -name 'module_*' | xargs sed -i 1s/VALUE/FIRST/"
    with running_server(tmp_path, lane) as server:
        for command, changed in ((FIX, 1), (wide, 1801)):
            started = time.monotonic()
            with peaks_of(server) as peaks:
                ended = Tasks(server, tmp_path).run(repo, "--command", command, "--check", CHECK)
            figures = {name: f"{peak // MIB} MiB" for name, peak in peaks.items()}
            print(lane, f"{time.monotonic() - started:.0f} s", figures, f"{size_of(repo) // 10**6} MB")
            assert ended.verdict == "pr", ended
            assert len(git(repo, "diff", "--name-only", "main", ended.result["branch"]).split()) == changed
            assert 0 < peaks["git"] < BOUND > peaks["server"] > 0
            assert HISTORY < size_of(server.home.root / "mirrors") < 1.1 * size_of(repo)
            grow(repo, [[source(0, changed)]])
