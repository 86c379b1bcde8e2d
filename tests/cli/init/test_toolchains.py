"""What `init` proposes, run on the default image with each real tool and the real registries."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.repos import commit

pytestmark = [pytest.mark.fast, pytest.mark.long]

PYTHON_TEST = "import six\nfrom {0} import WORD\n\ndef test_word():\n    assert six.u(WORD) == 'right'\n"
PYPROJECT = """\
[project]
name = "{0}"
version = "1"
requires-python = ">=3.11"
description = ""
[build-system]
requires = ["flit_core"]
build-backend = "flit_core.buildapi"
[dependency-groups]
dev = ["six"]
"""
NODE_TEST = "require('is-number'); require('assert').equal(require('./word'), 'right')"
MEMBER = {"version": "1.0.0", "scripts": {"test": "node test.js"}, "dependencies": {"is-number": "7.0.0"}}


def run(folder, *argv, **variables):
    done = subprocess.run(argv, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def prove(tasks, repo, *found):
    made = tasks.taskcell("init", repo, "--json")
    assert (made.code, tuple(made.json["found"])) == (0, found), made.err
    commit(repo, {})
    fix = "git grep -lz wrong -- '*word*' '*lib.rs' '*__init__.py' | xargs -0 sed -i s/wrong/right/"
    ended = tasks.run(repo, "--command", fix, "--allow-project-hosts")
    assert ended.verdict == "pr", f"{ended}{ended.output('prepare')[-2000:]}{ended.output('setup')[-4000:]}"


def test_pip_poetry_and_uv(fast_tasks, tmp_path):
    files = {}
    for name in ("with_pip", "with_poetry", "with_uv"):
        files[f"{name}/pyproject.toml"] = PYPROJECT.format(name)
        files[f"{name}/src/{name}/__init__.py"] = "WORD = 'wrong'\n"
        files[f"{name}/tests/test_{name}.py"] = PYTHON_TEST.format(name)
    repo = fast_tasks.repo(files)
    tools = tmp_path / "tools"
    run(tmp_path, sys.executable, "-m", "venv", tools)
    run(tmp_path, tools / "bin/pip", "install", "--no-compile", "uv", "poetry")
    run(repo / "with_uv", tools / "bin/uv", "lock", "--no-python-downloads")
    run(repo / "with_poetry", tools / "bin/poetry", "lock", POETRY_VIRTUALENVS_CREATE="false")
    tools = ("pip", "poetry", "uv")
    prove(fast_tasks, repo, *(f"Python ({tool}) in with_{tool}" for tool in tools))


@pytest.mark.parametrize("yarn", ["yarn@1", "@yarnpkg/cli-dist@4"], ids=["classic", "berry"])
def test_npm_pnpm_and_yarn_workspaces(fast_tasks, yarn):
    files = {
        ".gitignore": "node_modules\n.yarn\n.pnp.*\n",
        "pnpm/pnpm-workspace.yaml": "packages:\n- libs/*\n",
    }
    for tool in ("npm", "pnpm", "yarn"):
        files[f"{tool}/package.json"] = json.dumps({"name": tool, "private": True, "workspaces": ["libs/*"]})
        files[f"{tool}/libs/a/package.json"] = json.dumps({"name": "a", **MEMBER})
        files[f"{tool}/libs/a/word.js"] = "module.exports = 'wrong'\n"
        files[f"{tool}/libs/a/test.js"] = NODE_TEST
    repo = fast_tasks.repo({**files, "yarn/yarn.lock": ""})
    registry = run(repo, "npm", "config", "get", "registry")
    settings = {"YARN_ENABLE_TELEMETRY": "0", "YARN_ENABLE_IMMUTABLE_INSTALLS": "0"}
    settings["YARN_REGISTRY" if yarn == "yarn@1" else "YARN_NPM_REGISTRY_SERVER"] = registry
    run(repo / "npm", "npm", "install", "--package-lock-only", "--no-audit")
    run(repo / "pnpm", "npx", "--yes", "pnpm@10", "install", "--lockfile-only")
    run(repo / "yarn", "npx", "--yes", "--package", yarn, "yarn", "install", **settings)
    prove(fast_tasks, repo, *(f"Node ({tool} workspaces) in {tool}" for tool in ("npm", "pnpm", "yarn")))


def test_go_and_rust_without_dependencies(fast_tasks):
    files = {
        "go/go.mod": "module a\n\ngo 1.19\n",
        "go/word.go": 'package a\n\nconst Word = "wrong"\n',
        "go/a_test.go": 'package a\n\nimport "testing"\n\n'
        'func TestWord(t *testing.T) {\n\tif Word != "right" {\n\t\tt.Fail()\n\t}\n}\n',
        "rust/Cargo.toml": '[package]\nname = "a"\nversion = "1.0.0"\nedition = "2021"\n',
        "rust/src/lib.rs": 'pub const WORD: &str = "wrong";\n',
        "rust/tests/a.rs": '#[test]\nfn word() { assert_eq!(a::WORD, "right"); }\n',
    }
    prove(fast_tasks, fast_tasks.repo(files), "Go in go", "Rust in rust")
