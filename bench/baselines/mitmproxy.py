"""mitmproxy, in a virtual environment of its own, since its pins conflict with ours."""

import hashlib
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bench.trial import Trial

_ROOT = Path(__file__).parents[2]
_REQUIREMENTS = _ROOT / "requirements" / "mitmproxy.txt"
_START_SECONDS = 120


@contextmanager
def mitmdump(trial: Trial, origin_ca: Path) -> Iterator[tuple[int, bytes]]:
    """With its default settings, no addon and no output. Yields its port, and its CA in PEM."""
    program, settings = _install(trial), trial.folder / "mitmproxy"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {
        "listen_host": "127.0.0.1",
        "listen_port": port,
        "confdir": settings,
        "ssl_verify_upstream_trusted_ca": origin_ca,
    }
    command = [program, "--quiet", *(f"--set={name}={value}" for name, value in options.items())]
    with subprocess.Popen(command, env={}, stdin=subprocess.DEVNULL) as process:
        try:
            _await_listening(process, port)
            yield port, (settings / "mitmproxy-ca-cert.pem").read_bytes()
        finally:
            process.kill()


def _install(trial: Trial) -> Path:
    wanted = hashlib.sha256(_REQUIREMENTS.read_bytes() + sys.version.encode()).hexdigest()
    folder = _ROOT / "build" / "mitmproxy"
    ready = folder / f"ready-{wanted[:16]}"
    if not ready.exists():
        trial.say(f"installing mitmproxy into {folder}")
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        pip = [folder / "bin" / "python", "-m", "pip", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "-qq", "--require-hashes", "-r", _REQUIREMENTS], check=True)
        ready.touch()
    return folder / "bin" / "mitmdump"


def _await_listening(process: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    raise RuntimeError("mitmdump did not start. Delete build/mitmproxy, so that it is installed again.")
