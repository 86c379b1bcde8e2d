"""An unpacked image. Its links mean what they will mean in a guest, and never lead to the host's files.

On the host every file is ours. umoci notes the image's owner in an attribute, and fakeroot shows that
owner to mkfs.erofs.
"""

import errno
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

OWNER_ATTRIBUTE = "user.rootlesscontainers"
_MAX_LINKS = 40  # as in Linux
_SET_ID = stat.S_ISUID | stat.S_ISGID
_UNCHANGED = 2**32 - 1  # in the attribute: the id of whoever unpacked it, which stands for root


@dataclass
class Tree:
    root: Path
    _modes: dict[int, int] = field(default_factory=dict)  # by inode, where the host's copy has another

    def path(self, name: str) -> Path:
        """With every link followed. What it names need not exist."""
        found: list[str] = []
        pending, links = name.split("/")[::-1], 0
        while pending:
            if (part := pending.pop()) == "..":
                del found[-1:]
            elif part not in ("", "."):
                if not os.path.islink(link := self.root.joinpath(*found, part)):
                    found.append(part)
                    continue
                if (links := links + 1) > _MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), name)
                target = os.readlink(link)
                found = [] if target.startswith("/") else found
                pending += target.split("/")[::-1]
        return self.root.joinpath(*found)

    def entry(self, name: str) -> Path:
        """As `path`, but a link at its end stays a link."""
        folder, _, last = name.rpartition("/")
        return self.path(folder) / last

    def has(self, name: str) -> bool:
        return os.path.isfile(self.path(name))

    def read(self, name: str, limit: int) -> bytes:
        """Empty unless it is a plain file."""
        if not self.has(name):
            return b""
        with self.path(name).open("rb") as file:
            return file.read(limit)

    def open_up(self) -> list[str]:
        """Make all of it ours to read and write. Returns the programs that lost a set-id bit."""
        stripped = []
        for path, status in self._walk():
            mode, is_folder = stat.S_IMODE(status.st_mode), stat.S_ISDIR(status.st_mode)
            if stat.S_ISLNK(status.st_mode):
                continue
            if not is_folder and mode & _SET_ID:
                stripped.append(path.removeprefix(str(self.root)))
                mode &= ~_SET_ID
            if (usable := mode | (0o700 if is_folder else 0o600)) != mode:
                self._modes[status.st_ino] = mode
            if usable != stat.S_IMODE(status.st_mode):
                os.chmod(path, usable)
        return stripped

    def fakeroot_state(self) -> Iterator[str]:
        """A line for each file that the disk must show otherwise than as it is, and as root's."""
        folders: dict[str, tuple[int, int]] = {}
        for path, status in self._walk():
            if stat.S_ISLNK(status.st_mode):  # Linux keeps no such attribute on a link
                owner = folders.get(os.path.dirname(path), (0, 0))
            elif any(owner := _owner(path)) and stat.S_ISDIR(status.st_mode):
                folders[path] = owner
            if any(owner) or status.st_ino in self._modes:
                mode = stat.S_IFMT(status.st_mode) | self._modes.get(status.st_ino, status.st_mode)
                yield (
                    f"dev={status.st_dev:x},ino={status.st_ino},mode={mode:o},"
                    f"uid={owner[0]},gid={owner[1]},nlink={status.st_nlink},rdev=0\n"
                )

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        """A folder is listed only after it has been yielded."""
        pending = [str(self.root)]
        while pending:
            status = os.lstat(path := pending.pop())
            yield path, status
            if stat.S_ISDIR(status.st_mode):
                pending += [f"{path}/{name}" for name in os.listdir(path)]


def _owner(path: str) -> tuple[int, int]:
    """The attribute is a protocol buffer, of two varints: field 1 is the user, and field 2 the group."""
    try:
        content = os.getxattr(path, OWNER_ATTRIBUTE, follow_symlinks=False)
    except OSError as error:
        if error.errno == errno.ENODATA:
            return 0, 0
        raise
    numbers, number, shift = [], 0, 0
    for byte in content:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(number % _UNCHANGED)
            number = shift = 0
    fields = dict(zip(numbers[::2], numbers[1::2], strict=False))
    return fields.get(1 << 3, 0), fields.get(2 << 3, 0)
