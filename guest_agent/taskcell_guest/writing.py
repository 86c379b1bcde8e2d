"""Files that the agent writes itself, in few system calls: on an emulated CPU, every one shows."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from taskcell_guest.spawn import Account

_MODE = 0o644
_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL


@contextmanager
def acting_as(account: Account) -> Iterator[None]:
    """With only that account's rights, so that a link of its making leads nowhere new. Do not await."""
    os.setegid(account.id)
    os.seteuid(account.id)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


def create(path: str) -> int:
    """A new, empty file in place of whatever is there, be it a dangling link. Missing folders are made."""
    try:
        return os.open(path, _NEW, _MODE)
    except FileExistsError:
        os.unlink(path)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path))
    return os.open(path, _NEW, _MODE)


def write_all(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data) :]


def replace(path: str, content: bytes) -> None:
    fd = create(path)
    try:
        write_all(fd, content)
    finally:
        os.close(fd)
