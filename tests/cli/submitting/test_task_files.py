import json
from argparse import Namespace

import pytest

from taskcell.core.errors import BadInput
from taskcell_api.cli.submitting.task_files import read_task_file

FILE = """\
repo: app
check: make test
idempotency-key: nightly
tasks:
  - fix the parser
  - prompt: add a flag
    check: [make lint, make test]
    attempts: 3
    idempotency-key: flag
"""
AS_JSON = {
    "repo": "app",
    "check": "make test",
    "idempotency-key": "nightly",
    "tasks": [
        "fix the parser",
        {
            "prompt": "add a flag",
            "check": ["make lint", "make test"],
            "attempts": 3,
            "idempotency-key": "flag",
        },
    ],
}


@pytest.fixture
def read(tmp_path):
    def read(text, **flags):
        (file := tmp_path / "tasks.yaml").write_bytes(text.encode())
        return read_task_file(file, Namespace(**flags))

    return read


def test_a_tasks_key_replaces_the_shared_one_and_a_flag_replaces_both(read, tmp_path):
    first, second = read(FILE).submissions
    assert (first.spec.prompt, first.spec.check, first.spec.attempts) == ("fix the parser", ("make test",), 1)
    assert (second.spec.check, second.spec.attempts) == (("make lint", "make test"), 3)
    assert first.spec.repo == second.spec.repo == str(tmp_path / "app")
    assert (first.idempotency_key, second.idempotency_key) == ("nightly.1", "flag")
    assert {each.spec.check for each in read(FILE, check=["tox"]).submissions} == {("tox",)}


@pytest.mark.parametrize("text", ["\ufeff" + FILE.replace("\n", "\r\n"), json.dumps(AS_JSON, indent="\t")])
def test_a_bom_crlf_or_json_gives_the_same_tasks(read, text):
    assert read(text).submissions == read(FILE).submissions


def test_a_file_with_no_list_is_one_task(read):
    assert read("repo: app\nprompt: fix it\n").spec.prompt == "fix it"


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        ("repo: a\ntask:\n- x\n", "line 2: 'task' is not a key; did you mean 'tasks'"),
        ("repo: a\ntasks:\n- prompt: x\n  chek: y\n", r"line 4: 'chek' .* did you mean 'check'"),
        ("repo: a\ntasks:\n- prompt: x\n  prompt: y\n", "line 4: 'prompt' is already set on line 3"),
        (
            "repo: a\ntasks:\n- x\n- check: y\n- prompt: z\n  attempts: 9\n",
            "(?s)line 4: .*nothing to do.*line 6",
        ),
        ("repo: a\nreruns: 9\ntasks: [x, y]\n", r"^[^\n]*line 2: reruns: it must be at most 5$"),
        ("tasks:\n- x\n", "line 2: repo: it is required"),
        ("repo: a\ntasks:\n", "line 2: tasks must be a list"),
        ("repo: a\ntasks:\n- x\n-\n", "line 4: write this item"),
        ("repo: a\ntasks:\n- prompt: x\n  detach: true\n", "line 4: detach holds for the whole list"),
        ("repo: a\ntasks:\n- prompt: x\n  policy: no.yaml\n", "line 3: cannot read .*no.yaml"),
        ("repo: a\ntasks:\n" + "- x\n" * 101, "101 items, and the limit is 100"),
        (
            "repo: a\ntasks:\n" + "- {prompt: x, idempotency-key: k}\n" * 2,
            "line 4: the task on line 3 has that",
        ),
    ],
)
def test_a_mistake_is_refused_with_its_line(read, text, refusal):
    with pytest.raises(BadInput, match=refusal):
        read(text)


def test_a_prompt_on_the_command_line_does_not_replace_every_tasks(read):
    with pytest.raises(BadInput, match="leave it out"):
        read(FILE, prompt="oops")
