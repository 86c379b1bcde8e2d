"""The system disk: a small Debian, dsh, kernel modules and the guest agent."""

import shutil
from importlib.resources import files
from pathlib import Path

from taskcell_images import borrowed
from taskcell_images.debian import Recipe
from taskcell_images.kernel import load_order
from taskcell_images.programs import run

_PACKAGES = "bubblewrap ca-certificates e2fsprogs git iproute2 kmod libstdc++6 mount nftables procps python3"
BASE = Recipe("apt", _PACKAGES.split(), ["sftp-server.sh", "common.sh"])
# Only these can be loaded, so a workload cannot make the kernel load some rarely used protocol to attack.
MODULES = (
    *("dummy", "tun", "veth", "nf_tables", "nft_chain_nat", "nft_ct", "nft_nat", "nft_redir"),
    *("nft_reject_inet", "nft_socket", "nft_tproxy", "tcp_diag", "udp_diag", "unix_diag"),
)
_NOT_ON_DISK = {"__pycache__", "dsh"}  # dsh's plugins are sent to the guest when it is warmed
_LIBRARY = "opt/taskcell/lib"


def guest_files() -> dict[str, bytes]:
    """The guest agent's package, by path. Read once, so that the disk holds just what its key was made of."""
    package = Path(str(files("taskcell_guest")))
    return {
        str(path.relative_to(package.parent)): path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.is_file() and _NOT_ON_DISK.isdisjoint(path.relative_to(package).parts)
    }


async def make(folder: Path, *, base: Path, dsh: Path, kernel: Path, guest: dict[str, bytes]) -> None:
    """Takes seconds, since the large parts are hard links to other layers and nothing is compressed."""
    tree = folder / "tree"
    await run("cp", "--archive", "--link", base / "tree", tree)
    await run("cp", "--archive", "--link", dsh / "tree", tree / "opt/taskcell/dsh")
    await _add_modules(tree, kernel)
    await _add_guest(tree, guest)
    await borrowed.add(tree)
    await run("chmod", "-R", "a+rX", tree / "opt/taskcell", tree / "usr/lib/modules")
    await run("mkfs.erofs", "--quiet", "-x-1", "--all-root", folder / "disk.erofs", tree)


async def _add_modules(tree: Path, kernel: Path) -> None:
    release = (kernel / "release").read_text()
    target = tree / "usr/lib/modules" / release
    target.mkdir(parents=True)
    for path in (*load_order(kernel, MODULES), *kernel.glob("modules/modules.*")):
        shutil.copy(path, target)
    await _run_from(tree, "depmod", "kmod", "--basedir", tree, release)


async def _add_guest(tree: Path, guest: dict[str, bytes]) -> None:
    for name, content in guest.items():
        path = tree / _LIBRARY / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    pointer = tree / "usr/lib/python3/dist-packages/taskcell.pth"
    pointer.parent.mkdir(exist_ok=True)
    pointer.write_text(f"/{_LIBRARY}\n")
    await run("chmod", "a+rX", pointer, pointer.parent)
    await _run_from(
        *(tree, str(tree / "usr/bin/python3"), "python3", "-I", "-S", "-B", "-m", "compileall", "-q"),
        *("--invalidation-mode=unchecked-hash", "-s", tree, "-p", "/", tree / _LIBRARY),
    )


async def _run_from(tree: Path, name: str, program: str, *arguments: str | Path) -> None:
    """Run one of the tree's programs on its own libraries, which unlike chroot needs no privilege."""
    libraries = tree / "usr/lib/x86_64-linux-gnu"
    loader = (libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, "--argv0", name)
    await run(*loader, tree / "usr/bin" / program, *arguments)
