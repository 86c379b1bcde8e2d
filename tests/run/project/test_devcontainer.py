import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskcell.core.errors import BadInput, RunFailure
from taskcell.core.variables import over_image
from taskcell.run.project.devcontainer import read_devcontainer

COMMENTED = """\
// As an editor writes it.
{
\t"name": "App", /* a comment
\twith a "quote */
\t"image": "node:22", // "image": "other"
\t"containerEnv": {"URL": "http://a.test/*b*/", "LIST": "a,]",},
}
"""


def read(**keys):
    return read_devcontainer(json.dumps(keys).encode(), "devcontainer.json")


def output_of(command, folder, **env):
    done = subprocess.run(["/bin/sh", "-c", command], cwd=folder, env=env, capture_output=True, text=True)
    return done.returncode, done.stdout.splitlines()


@pytest.mark.parametrize(
    ("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_comments_and_trailing_commas_are_not_part_of_it(newline, encoding):
    found = read_devcontainer(COMMENTED.replace("\n", newline).encode(encoding), "devcontainer.json")
    assert (found.project.image, found.notice) == ("node:22", None)
    assert found.project.env == {"URL": "http://a.test/*b*/", "LIST": "a,]"}


def test_create_commands_of_all_three_forms_run_in_order_each_in_its_own_shell(tmp_path):
    setup = read(
        postCreateCommand={"one": "pwd # where", "two": ["echo", "a  $b; '${containerEnv:WHO}'"]},
        updateContentCommand=["echo", "${containerWorkspaceFolder}/x", "${containerEnv:UNSET:else}"],
        onCreateCommand="cd / && echo ${WHO} ${containerEnv:WHO}; exit 0",
    ).project.setup
    assert output_of(setup, tmp_path, WHO="me", PATH="/usr/bin:/bin") == (
        0,
        ["me me", "/workspace/x else", str(tmp_path), "a  $b; 'me'"],
    )


def test_a_bare_name_is_a_registrys_image_and_not_one_that_the_project_has_built():
    assert read(image="python").project.image == "python:latest"


def test_a_failed_create_command_stops_the_rest(tmp_path):
    setup = read(onCreateCommand="exit 7", postCreateCommand="echo late").project.setup
    assert output_of(setup, tmp_path, PATH="/usr/bin:/bin") == (7, [])


def test_variables_build_on_the_images_and_never_on_the_hosts(monkeypatch):
    monkeypatch.setenv("HOST_TOKEN", "made-up")
    found = read(
        containerEnv={"A": "1", "PATH": "/first:$PATH", "TOKEN": "${localEnv:HOST_TOKEN}"},
        remoteEnv={
            "PATH": "${containerEnv:PATH}:${containerWorkspaceFolder}/bin",
            "B": "${containerEnv:A}${containerEnv:LANG}${containerEnv:NONE:-}",
            "MODE": "${localEnv:HOST_TOKEN:plain}",
            "UNSET": None,
        },
    )
    assert over_image({"PATH": "/bin", "LANG": "C"}, found.project.env) == {
        "PATH": "/first:/bin:/workspace/bin",
        "LANG": "C",
        "A": "1",
        "B": "1C-",
        "MODE": "plain",
    }
    assert "${localEnv:HOST_TOKEN}" in found.notice


def test_an_images_value_cannot_be_multiplied_without_bound():
    with pytest.raises(RunFailure, match="over 24KiB"):
        over_image({"A": "x" * 1000}, {"B": "${image:A}" * 100})


def test_all_that_is_not_honoured_is_named():
    others = {
        "build": {"dockerfile": "Dockerfile"},
        "features": {"example.test/node:1": {}},
        "mounts": ["source=/,target=/host,type=bind"],
        "initializeCommand": "touch /tmp/never",
        "remoteUser": "root",
        "privileged": True,
        "madeUp": 1,
    }
    found = read(
        **others,
        name="App",
        forwardPorts=[],
        postCreateCommand="sudo make install",
        containerEnv={"a.b": "c"},
    )
    assert [key for key in (*others, "sudo", "a.b") if key not in found.notice] == []
    assert "forwardPorts" not in found.notice
    assert found.project.model_dump(exclude_defaults=True) == {"setup": "sudo make install"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('/* a\nb */ {"image": "a"\n"name": "b"}', "line 3: it is not valid JSON"),
        ('{"image": "a",\n// or\n"image": "b"}', "line 3: 'image' is already set on line 1"),
        ('{\n"containerEnv": {"A": {"b": 1}}}', "line 2: containerEnv.A: it must be one piece of text"),
        ('{"containerEnv": {"A": "\\u0000"}}', "env: A contains a NUL character"),
        ('{"image": "/var/images/a.tar"}', "image: a repository cannot name a path"),
        ("[]", "one JSON object"),
        ("", "line 1: it is not valid JSON"),
        pytest.param("[" * 100_000, "levels deep", id="deep"),
        pytest.param('"\\' * 300_000, "not valid JSON", id="quotes"),
        pytest.param("/* " * 300_000, "not valid JSON", id="comments"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(text, message):
    with pytest.raises(BadInput, match=r"^devcontainer\.json") as refusal:
        read_devcontainer(text.encode(), "devcontainer.json")
    assert message in str(refusal.value)


TEXT = st.lists(st.sampled_from(["${", "}", ":", "containerEnv", "localEnv", "A", "$", "\ud800", " "])).map(
    "".join
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("AB"), inner),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(["image", "remoteEnv", "onCreateCommand", "build"]), VALUES))
def test_any_json_is_read_or_refused_by_name(keys):
    try:
        assert read(**keys).project.hosts == ()
    except BadInput as refusal:
        assert str(refusal).startswith("devcontainer.json")  # noqa: PT017
