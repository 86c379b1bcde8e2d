"""Runs the real commands as child processes."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

TASKCELL = (sys.executable, "-m", "taskcell_api.cli")
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def imported(self):
        """The modules, if it ran with PYTHONPROFILEIMPORTTIME."""
        return set(re.findall(r"^import time:.*\| +(\S+)$", self.err, re.MULTILINE))


class Commands:
    """No run may end in a traceback, and none sees a provider's key unless the test gives it one."""

    def __init__(self, env, cwd):
        inherited = os.environ | dict(env)
        self.env = {name: value for name, value in inherited.items() if not name.endswith("_API_KEY")}
        self.cwd = cwd

    def __call__(self, *argv, stdin=b"", **settings):
        with self.start(*argv, **settings) as process:
            return self.finish(process, stdin)

    @contextmanager
    def start(self, *argv, env=None, **settings):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(
            [*TASKCELL, *argv],
            env=self.env | (env or {}),
            bufsize=0,
            # A shell that runs the tests in the background has them ignore SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **{"cwd": self.cwd, **pipes, **settings},
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    @staticmethod
    def finish(process, stdin=b""):
        out, err = ((text or b"").decode() for text in process.communicate(stdin))
        for sign in ("Traceback", "Exception ignored", "a bug in taskcell"):
            assert sign not in err, err
        return Ran(process.returncode, out, err)


def read_until(stream, text):
    """The lines up to the first that holds the text."""
    seen = ""
    while text not in seen:
        line = stream.readline()
        assert line, f"the output ended without {text!r}:\n{seen}"
        seen += line.decode()
    return seen
