"""What a real process prints once it logs as JSON. The secrets are made up."""

import json
import os
import subprocess
import sys

import pytest
from pydantic import SecretStr

from taskcell.fleet.monitoring.redaction import hidden_from_logs, redacted

NODE = r"""
import logging, os, sys, threading, warnings
from pydantic import SecretStr
from taskcell.fleet.monitoring.json_logs import log_as_json
from taskcell.fleet.monitoring.redaction import hidden_from_logs

log_as_json("node-a")
from dbos._logger import init_logger
init_logger()
ours, key = logging.getLogger("taskcell.anything"), sys.argv[1]
with hidden_from_logs("run-1", {"KEY": SecretStr(key)}):
    ours.info("two\nlines \x1b[2J \udcff", extra={"fields": {"count": 2, "said": key, "level": "forged"}})
    ours.debug("hidden by its level")
    ours.info("%d misfit", key)
    ours.info("long " + key * 5000)
    try:
        raise KeyError(key)
    except KeyError:
        logging.getLogger("uvicorn.error").exception("from uvicorn")
logging.getLogger("dbos").warning("from dbos")
warnings.warn("from warnings")
thread = threading.Thread(target=lambda: 1 / 0)
thread.start()
thread.join()
raise RuntimeError(os.environ["PGPASSWORD"])
"""


@pytest.fixture(scope="module")
def lines():
    environment = os.environ | {"PGPASSWORD": "hunter2-of-the-database"}
    command = [sys.executable, "-c", NODE, 'hunter2"\\é\n-of-a-task']
    printed = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    assert "hunter2" not in printed
    return [json.loads(line) for line in printed.splitlines()]


def test_every_source_gives_one_object_a_line(lines):
    assert [(line["logger"], line["level"]) for line in lines] == [
        *[("taskcell.anything", "info")] * 3,
        *(("uvicorn.error", "error"), ("dbos", "warning"), ("py.warnings", "warning")),
        *[("taskcell.fleet.monitoring.json_logs", "error")] * 2,
    ]
    assert {line["node"] for line in lines} == {"node-a"}


def test_text_and_fields_survive(lines):
    assert lines[0]["message"] == "two\nlines \x1b[2J \udcff"
    assert (lines[0]["count"], lines[0]["said"]) == (2, "[KEY]")


def test_a_long_value_is_cut(lines):
    assert "characters cut" in lines[2]["message"]
    assert len(lines[2]["message"]) < 20_000


def test_exceptions_keep_their_tracebacks_and_lose_their_secrets(lines):
    assert lines[3]["exception"].startswith("Traceback")
    assert [line["exception"].splitlines()[-1] for line in lines if "exception" in line] == [
        "KeyError: '[KEY]'",
        "ZeroDivisionError: division by zero",
        "RuntimeError: [PGPASSWORD]",
    ]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"Bearer taskcell_{'a-' * 21}Z.", "Bearer [token]."),
        (f"'whsec_{'a/' * 21}Z='", "'[webhook secret]'"),
        ("postgresql://me:p@ss:word@db:5432/x", "postgresql://[login]@db:5432/x"),
        ("taskcell_api/x.py https://db:5432/a@b", "taskcell_api/x.py https://db:5432/a@b"),
    ],
)
def test_some_secrets_are_known_by_their_shape(text, shown):
    assert redacted(text) == shown


def test_two_users_of_one_run_each_keep_their_own_credentials_hidden():
    with hidden_from_logs("run-1", {"KEY": SecretStr("the-workers")}):
        with hidden_from_logs("run-1", {"TOKEN": SecretStr("the-acceptors")}):
            assert redacted("the-workers, the-acceptors") == "[KEY], [TOKEN]"
        assert redacted("the-workers, the-acceptors") == "[KEY], the-acceptors"
