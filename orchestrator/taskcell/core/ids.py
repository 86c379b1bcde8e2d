"""Identifiers that are safe in a branch name, a host name and a path, and that sort by age."""

import secrets
import time

# What is taken for each, as a regular expression.
ID = "[0-9a-z]{1,64}"  # or the start of one
RUN_ID = ID + "-[0-9]{1,4}"
IDEMPOTENCY_KEY = "[!-~]{1,200}"  # a client's own, which travels in a header

_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"


def new_id() -> str:
    """Seven characters of seconds since 1970, then seven random ones."""
    number = int(time.time()) << 35 | secrets.randbits(35)
    return "".join(_ALPHABET[number >> shift & 31] for shift in range(65, -1, -5))


def run_id(task: str, attempt: int) -> str:
    return f"{task}-{attempt}"


def task_of(run: str) -> str:
    return run.rpartition("-")[0]
