"""The two mount namespaces that jobs run in.

`system` is the agent's own, and its root is always the system disk. `image` starts as a copy of it, so
that a harness can warm up before any image is known. Activation pivots it onto the image, and every
process in it moves along. Not a chroot: under one, the kernel refuses bubblewrap its user namespace.
"""

import errno
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from taskcell_guest import linux, seed
from taskcell_guest.linux import mount
from taskcell_guest.platform import Platform
from taskcell_guest.spawn import ACCOUNTS
from taskcell_guest.wire.messages import Root

_STAGE = Path("/run/disks")  # whatever is mounted under it appears in both namespaces
_LOWER, SCRATCH, _MERGED = _STAGE / "root", _STAGE / "scratch", _STAGE / "merged"
RUNTIME = Path("/run/taskcell")

_AGENT = ACCOUNTS["agent"].id
# In memory until activation, then on the scratch disk. Each with its owner and mode.
_WRITABLE = {"workspace": (_AGENT, 0o755), "home/agent": (_AGENT, 0o755), "tmp": (0, 0o1777)}
# Moved rather than bound again, so that the files a warm process holds open keep their paths.
_CARRIED = ("proc", "sys", "dev", "run/taskcell", "opt/taskcell")
_DEVICE_LINKS = {
    "ptmx": "pts/ptmx",
    "fd": "/proc/self/fd",
    "stdin": "fd/0",
    "stdout": "fd/1",
    "stderr": "fd/2",
}


class Roots:
    def __init__(self) -> None:
        self.mounted = False
        self.activated = False  # it has an identity as well
        _mount_system()
        system = linux.open_mount_namespace()
        linux.unshare_mounts()
        mount("", "/", flags=linux.MS_REC | linux.MS_SLAVE)
        mount("/opt/taskcell", "/opt/taskcell", flags=linux.MS_BIND)
        self.namespaces: dict[Root, int] = {"system": system, "image": linux.open_mount_namespace()}
        linux.enter_mount_namespace(system)

    def mount(self, platform: Platform) -> None:
        platform.mount_disks(_LOWER, SCRATCH)
        upper, work = SCRATCH / "upper", SCRATCH / "work"
        seed.retire_upper(SCRATCH)  # the disk may be a copy of a frozen one
        upper.mkdir()
        work.mkdir(exist_ok=True)
        lowers = ":".join(map(str, (*seed.layers(SCRATCH), _LOWER)))
        layers = f"lowerdir={lowers},upperdir={upper},workdir={work},redirect_dir=on"
        mount("overlay", _MERGED, "overlay", linux.MS_NOATIME, layers)
        for name, (owner, mode) in _WRITABLE.items():
            _move_to_scratch(name, owner, mode)
        seed.restore_kept(SCRATCH)
        with self.inside_image():
            for name in _WRITABLE:
                mount(SCRATCH / name, _MERGED / name, flags=linux.MS_BIND)
            for name in _CARRIED:
                mount(f"/{name}", _MERGED / name, flags=linux.MS_MOVE)
            linux.pivot_root(_MERGED)
        self.mounted = True

    def freeze(self) -> None:
        """Write the scratch disk out and mark it clean. No process may have a file open for writing."""
        if not self.activated:
            raise OSError(errno.ENODEV, "the guest has no disk until it is active")
        for name in _WRITABLE:
            _empty(SCRATCH / name)  # once now, rather than at every start from this disk
        mount("", SCRATCH, flags=linux.MS_REMOUNT | linux.MS_RDONLY)

    @contextmanager
    def inside_image(self) -> Iterator[None]:
        """The body must neither await nor import: the agent's own files are out of sight."""
        linux.enter_mount_namespace(self.namespaces["image"])
        try:
            yield
        finally:
            linux.enter_mount_namespace(self.namespaces["system"])


def _mount_system() -> None:
    mount("", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    mount("devpts", "/dev/pts", "devpts", linux.MS_NOSUID, "gid=5,mode=620,ptmxmode=666")
    _mount_memory("/dev/shm", 0, 0o1777)
    for name, target in _DEVICE_LINKS.items():
        if not os.path.lexists(f"/dev/{name}"):
            os.symlink(target, f"/dev/{name}")
    _mount_memory("/run", 0, 0o755)
    _mount_memory(RUNTIME, 0, 0o755)
    (RUNTIME / "dsh").mkdir()
    os.chown(RUNTIME / "dsh", _AGENT, _AGENT)
    _mount_memory(_STAGE, 0, 0o700)
    mount("", _STAGE, flags=linux.MS_SHARED)
    for folder in (_LOWER, SCRATCH, _MERGED):
        folder.mkdir()
    for name, (owner, mode) in _WRITABLE.items():
        _mount_memory(f"/{name}", owner, mode)


def _mount_memory(target: str | Path, owner: int, mode: int) -> None:
    options = f"uid={owner},gid={owner},mode={mode:o}"
    mount("tmpfs", target, "tmpfs", linux.MS_NOSUID | linux.MS_NODEV, options)


def _empty(folder: Path) -> None:
    for path in list(folder.iterdir()):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def _move_to_scratch(name: str, owner: int, mode: int) -> None:
    folder = SCRATCH / name
    folder.mkdir(parents=True, exist_ok=True)
    _empty(folder)
    os.chown(folder, owner, owner)
    folder.chmod(mode)
    if os.listdir(f"/{name}"):
        # Unchecked: a warm process may remove its own temporary files meanwhile.
        subprocess.run(["/bin/cp", "--archive", f"/{name}/.", folder], check=False)
    mount(folder, f"/{name}", flags=linux.MS_BIND)
