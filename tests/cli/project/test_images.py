import json

import pytest

from taskcell.core.documents import from_flags
from taskcell.core.errors import BadInput
from taskcell.core.task import TaskSpec
from taskcell_api.cli.project.images import read_recipe

RECIPE = "base: ./base.tar\npackages: jq libpq-dev=15.*\ncommands: make install\nenv:\n  PORT: 80\n"
AS_JSON = {
    "base": "./base.tar",
    "packages": ["jq", "libpq-dev=15.*"],
    "commands": ["make install"],
    "env": {"PORT": "80"},
}


@pytest.mark.parametrize("text", [RECIPE, "\ufeff" + RECIPE.replace("\n", "\r\n"), json.dumps(AS_JSON)])
def test_a_recipe_is_a_task_however_it_is_spelt(tmp_path, text):
    (tmp_path / "tools.yaml").write_bytes(text.encode())
    spec = from_flags(TaskSpec, read_recipe(tmp_path / "tools.yaml", None))
    assert spec.build.model_dump() == {
        "name": "tools",
        "packages": ("jq", "libpq-dev=15.*"),
        "commands": ("make install",),
    }
    assert (spec.image, spec.env, spec.credentials) == (str(tmp_path / "base.tar"), {"PORT": "80"}, ())


@pytest.mark.parametrize(
    ("file", "text", "name", "said"),
    [
        (
            "a.yaml",
            "base: x:1\ncomands: [ls]",
            None,
            "line 2: 'comands' is not a key; did you mean 'commands'",
        ),
        ("a.yaml", "commands: [ls]\ncommands: [ls]", None, "line 2: 'commands' is already set on line 1"),
        ("a.yaml", "packages:\n- jq\n- -o=APT::x", None, r"line 3.*as apt names it"),
        ("a.yaml", "packages: ['jq; reboot']", None, "as apt names it"),
        ("a.yaml", "name: b", None, "changes nothing"),
        ("a.yaml", "commands: ls", "Node:22", r"--name.*lower-case"),
        ("My Image.yaml", "commands: ls", None, "give one with --name"),
        ("node.yaml", "base: node", None, "start from the one before"),
    ],
)
def test_a_wrong_recipe_is_refused_with_its_fix(tmp_path, file, text, name, said):
    (tmp_path / file).write_text(text)
    with pytest.raises(BadInput, match=said):
        read_recipe(tmp_path / file, name)


@pytest.mark.parametrize("more", [{"repo": "/repo"}, {"check": "true"}, {"report": False}, {"sandbox": {}}])
def test_a_build_is_nothing_else(more):
    with pytest.raises(BadInput, match="takes only image, env and timeout"):
        from_flags(TaskSpec, {"build": {"name": "tools"}, **more})
