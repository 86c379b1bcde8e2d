"""The last guard of the server's log: any layer may log an exception, and its text may quote a key."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pydantic import SecretStr

from taskcell.core.text import printable

_SHORTEST_OWN = 8  # characters; replacing a password such as `test` everywhere would ruin the log
_SHAPES = (
    (re.compile(r"\btaskcell_[A-Za-z0-9_-]{43}(?![A-Za-z0-9_-])"), "[token]"),
    (re.compile(r"\bwhsec_[A-Za-z0-9+/]{43}=?"), "[webhook secret]"),
    (re.compile(r"(?<=://)[^\s/]{1,1024}(?=@)"), "[login]"),
)

_in_use: dict[tuple[str, object], Mapping[str, SecretStr]] = {}
_own: dict[str, SecretStr] = {}


@contextmanager
def hidden_from_logs(run: str, credentials: Mapping[str, SecretStr]) -> Iterator[None]:
    key = run, object()  # a run can be accepted while its worker is still tidying up after it
    _in_use[key] = credentials
    try:
        yield
    finally:
        del _in_use[key]


def hide_for_good(name: str, value: str | None) -> None:
    """For a secret of the node's own, such as its database password."""
    if value is not None and len(value.strip()) >= _SHORTEST_OWN:
        _own[name] = SecretStr(value)


def redacted(text: str) -> str:
    for credentials in (*_in_use.copy().values(), _own.copy()):
        for name, credential in credentials.items():
            if value := credential.get_secret_value().strip():
                for spelling in dict.fromkeys((repr(value)[1:-1], value)):
                    text = text.replace(spelling, f"[{name}]")
    for shape, mark in _SHAPES:
        text = shape.sub(mark, text)
    return text


class RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(redacted(super().format(record)))
