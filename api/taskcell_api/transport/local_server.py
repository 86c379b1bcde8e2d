"""A home's local server, seen from outside: where it listens, whether it lives, and how to start it.

The server holds `lock` for its whole life, so the kernel says whether there is one, even after SIGKILL.
Clients take turns on `start.lock`, so that of several racing ones only the first starts it.
"""

import fcntl
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from taskcell.core.errors import TaskcellError
from taskcell.core.home import Home
from taskcell.core.text import one_line, printable
from taskcell_api.transport.inheritance import server_environment

EXIT_ALREADY_SERVED = os.EX_TEMPFAIL

_PATIENCE = 180.0  # seconds; a server ends or recovers its runs before it is gone or ready
_POLL = 0.02
_LOG_LIMIT = 4 * 2**20  # bytes


class LocalServer:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.folder = home.root / "server"
        self.socket = self.folder / "socket"
        self.lock = self.folder / "lock"
        self.log = self.folder / "log"
        self._folder_fd: int | None = None

    @property
    def address(self) -> str:
        """A path to the socket that fits the kernel's 107 bytes, however deep the home is."""
        self.prepare()
        return f"/proc/self/fd/{self._folder_fd}/{self.socket.name}"

    def prepare(self) -> None:
        """Make the server's folder, which only its user can enter."""
        if self._folder_fd is None:
            self._folder_fd = self._open_private_folder()

    def close(self) -> None:
        if self._folder_fd is not None:
            os.close(self._folder_fd)
            self._folder_fd = None

    def pid(self) -> int | None:
        """Of the server that is starting, serving or stopping, if there is one."""
        try:
            with self.lock.open("rb") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return int(lock.read() or 0) or None
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            raise self._unusable(error) from None
        return None

    def is_listening(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self.address) == 0

    def start(self) -> None:
        """Return once a server is listening, whoever started it."""
        if self.is_listening():
            return
        try:
            with (self.folder / "start.lock").open("ab") as turn:
                fcntl.flock(turn, fcntl.LOCK_EX)
                self.wait_for(self._spawn_if_missing, "start")
        except OSError as error:
            raise self._unusable(error) from None

    def wait_until_gone(self, pid: int) -> None:
        self.wait_for(lambda: not _is_alive(pid), f"stop (it is process {pid})")

    def wait_for(self, condition: Callable[[], bool], goal: str) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise TaskcellError(f"the local server did not {goal} within {_PATIENCE:g}s; see {self.log}")
            time.sleep(_POLL)

    def _spawn_if_missing(self) -> bool:
        if self.pid() is None:
            self._spawn()
        return self.is_listening()

    def _spawn(self) -> None:
        import subprocess

        if self.log.exists() and self.log.stat().st_size > _LOG_LIMIT:
            self.log.replace(self.log.with_suffix(".old"))
        with self.log.open("ab") as log:
            log_start = log.tell()
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "taskcell_api.server"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env=server_environment(self.home),
                umask=0o022,
                start_new_session=True,
            )
        # A caller that outlives the server must not keep it as a zombie.
        threading.Thread(target=process.wait, name="reap-local-server", daemon=True).start()
        self.wait_for(lambda: process.returncode is not None or self.is_listening(), "start")
        if process.returncode not in (None, 0, EXIT_ALREADY_SERVED):
            said = self.log.read_bytes()[log_start:].decode(errors="replace").strip().splitlines()
            cause = one_line(said[-1], 600) if said else f"it ended with status {process.returncode}"
            raise TaskcellError(f"the local server could not start: {cause} (its log is {self.log})")

    def _open_private_folder(self) -> int:
        if (shown := printable(str(self.home.root))) != str(self.home.root):
            raise TaskcellError(f"{shown} is not printable UTF-8; set TASKCELL_HOME to a path that is")
        try:
            self.home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            # Keys are sent to whatever listens here, so nobody else may be able to put a socket in it.
            if self.folder.stat().st_uid != os.geteuid():
                raise TaskcellError(
                    f"{self.folder} belongs to another user; set TASKCELL_HOME to a folder of your own"
                )
            self.folder.chmod(0o700)
            return os.open(self.folder, os.O_PATH | os.O_DIRECTORY)
        except OSError as error:
            raise self._unusable(error) from None

    def _unusable(self, error: OSError) -> TaskcellError:
        return TaskcellError(
            f"cannot keep state in {self.home.root}: {error.strerror}; "
            "set TASKCELL_HOME to a folder that you can write to"
        )


def _is_alive(pid: int) -> bool:
    try:
        status = Path(f"/proc/{pid}/stat").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return False
    return status.rpartition(b")")[2].split()[0] not in (b"Z", b"X")
