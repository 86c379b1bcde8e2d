"""Whether an unpacked image can run a task. It is only read."""

import re
from dataclasses import dataclass

from taskcell_images.errors import ImageError
from taskcell_images.oci.tree import Tree

OLDEST_GLIBC = (2, 28)  # dsh's
LIBRARIES = ("/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib")
_LOADER = "/lib64/ld-linux-x86-64.so.2"
_X86_64 = re.compile(rb"\x7fELF\x02.{13}\x3e\x00", re.DOTALL)
_HEAD = 2**20  # bytes of a library, which hold the names of its versions


@dataclass(frozen=True)
class Glibc:
    folder: str
    version: tuple[int, int]


def require_fit(tree: Tree) -> Glibc:
    shell = tree.read("/bin/sh", 4096)
    if shell.startswith(b"\x7fELF") and not _X86_64.match(shell):
        raise ImageError("its /bin/sh is not an x86-64 program. Build it with --platform linux/amd64")
    glibc = _glibc(tree)
    if glibc is None and tree.has("/lib/ld-musl-x86_64.so.1"):
        raise ImageError("it is built on musl, as Alpine is, and dsh needs glibc. Use its Debian variant")
    if not shell or not tree.path("/bin/sh").stat().st_mode & 0o001:
        raise ImageError("it has no /bin/sh that any user can run. Use a variant of it that has a shell")
    if glibc is None:
        raise ImageError("it has no glibc, which dsh needs. Use an image built on Debian, Ubuntu or Fedora")
    if glibc.version < OLDEST_GLIBC:
        had, needed = ("{}.{}".format(*version) for version in (glibc.version, OLDEST_GLIBC))
        raise ImageError(f"its glibc is {had}, and dsh needs {needed}. Use a later release of it")
    return glibc


def debian_release(tree: Tree) -> str | None:
    text = tree.read("/etc/os-release", 4096) or tree.read("/usr/lib/os-release", 4096)
    fields = dict(re.findall(r'(?m)^(\w+)="?([a-z]{1,20})"?$', text.decode(errors="replace")))
    return fields.get("VERSION_CODENAME") if fields.get("ID") == "debian" else None


def _glibc(tree: Tree) -> Glibc | None:
    for folder in LIBRARIES if tree.has(_LOADER) else ():
        library = tree.read(f"{folder}/libc.so.6", _HEAD)
        versions = re.findall(rb"\0GLIBC_2\.([0-9]{1,3})\b", library)
        if versions and _X86_64.match(library):
            return Glibc(folder, (2, max(map(int, versions))))
    return None
