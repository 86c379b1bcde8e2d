import json
from pathlib import Path

import pytest

from taskcell.core.documents import parse_document
from taskcell.core.errors import BadInput
from taskcell.run.project.file import ProjectFile
from taskcell_api.cli.init.folder import Folder
from taskcell_api.cli.init.proposal import propose
from taskcell_api.cli.init.versions import accepts

TESTED = {"scripts": {"test": "node --test"}}
GO = {"go.mod": "module a\n\ngo 1.22\n", "go.sum": ""}
DEBIANS_NODE = "command -v npm || (apt-get update && apt-get install -y --no-install-recommends nodejs npm)"


@pytest.fixture
def programs(tmp_path_factory, monkeypatch):
    """All that is on PATH, so that this machine's Go settings play no part."""
    folder = tmp_path_factory.mktemp("programs")
    monkeypatch.setenv("PATH", str(folder))
    for name in ("GOPROXY", "GOSUMDB", "GOENV"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def proposed(tmp_path, programs):
    def proposed(files, image=None):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        proposal = propose(Folder(tmp_path), image)
        return parse_document(ProjectFile, proposal.text.encode(), Path("proposal")), " ".join(
            proposal.advice
        )

    return proposed


@pytest.mark.parametrize(
    ("files", "setup"),
    [
        ({"pyproject.toml": "[project.optional-dependencies]\ndev = []\ntest = []"}, "-e '.[test]' pytest"),
        ({"pyproject.toml": "\ufeff[project]\r\n[dependency-groups]\r\ndev = []"}, "-e . --group dev pytest"),
        ({"pyproject.toml": "[tool.ruff]", "requirements/dev.txt": "a"}, "-r requirements/dev.txt pytest"),
        ({"setup.py": "raise SystemExit(dict(extras_require={'testing': []}))"}, "-e '.[testing]' pytest"),
        ({"requirements.txt": "a==1 --hash=sha256:0"}, "-r requirements.txt &&\npip install pytest"),
        ({"pyproject.toml": "project = 1\ntool = []"}, "-e . pytest"),
        ({"pages.py": ""}, "pytest"),
        ({"shop/__init__.py": ""}, "pytest"),
    ],
)
def test_pip_installs_what_the_tests_need(proposed, files, setup):
    file, _ = proposed({**files, "tests/test_a.py": ""})
    assert file.setup.endswith(f"pip install {setup}")
    assert (file.check, file.image, file.prepare) == (("python3 -m pytest -q",), None, None)


@pytest.mark.parametrize(
    ("files", "image"),
    [
        ({"pyproject.toml": "[project]\nrequires-python = '>=3.13,<4'"}, "python:3.13"),
        ({"pyproject.toml": "[tool.poetry.dependencies]\npython = '^3.9'"}, None),
        ({"package.json": {"engines": {"node": "^18.18 || >=20"}}}, None),
        ({"package.json": {"engines": {"node": ">=24"}}}, "node:24"),
        ({"package.json": {}, ".nvmrc": "v20.11.0\n"}, "node:20"),
        ({"package.json": {}, ".nvmrc": "lts/Jod\n", ".node-version": "18"}, "node:jod"),
        ({"package.json": {}, ".nvmrc": "lts/*\n"}, "node:lts"),
        ({"package.json": {}, ".nvmrc": "# since 2024\nnode"}, "node:latest"),
        ({"package.json": {}, "package-lock.json": {"a": {"engines": {"node": ">=20.19"}}}}, "node:22"),
        ({"package.json": {}, "pnpm-lock.yaml": "a:\n  engines: {node: ^20.1 || >=24}"}, "node:24"),
        ({"go.mod": "module a\n\ngo 1.23.4\n"}, "golang:1.23"),
        ({"go.mod": "module a\n\ngo 1.19\n"}, None),
        ({"Cargo.toml": "", "rust-toolchain.toml": "[toolchain]\nchannel = '1.81.0'"}, "rust:1.81.0"),
    ],
)
def test_an_image_is_named_only_where_debians_version_will_not_do(proposed, files, image):
    file, advice = proposed(files)
    assert (file.image, "because" in advice) == (image, bool(image))
    assert not image or "apt-get" not in (file.prepare or "")


@pytest.mark.parametrize(
    ("files", "tool", "setup"),
    [
        ({"package-lock.json": {}}, None, "npm ci"),
        ({}, None, "npm install --no-package-lock"),
        ({"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm@8", "pnpm install --frozen-lockfile"),
        ({"yarn.lock": "# yarn\n\n__metadata:\n"}, "@yarnpkg/cli-dist@4", "yarn install --immutable"),
        ({"package.json": {**TESTED, "packageManager": "pnpm@9.1.0+sha512.a; id"}}, "pnpm@9.1.0", "pnpm "),
    ],
)
def test_a_node_project_keeps_its_own_package_manager(proposed, files, tool, setup):
    file, _ = proposed({"package.json": TESTED, **files})
    assert file.prepare == DEBIANS_NODE + (f" &&\nnpm install --global --force {tool}" if tool else "")
    assert setup in file.setup


def test_the_hosts_in_yarns_lock_file_are_asked_for(proposed):
    file, _ = proposed({"package.json": TESTED, "yarn.lock": 'a:\n  resolved "https://files.test/a.tgz#0"\n'})
    assert (file.hosts, file.check) == (("files.test",), ("yarn run test",))


def test_workspaces_are_built_and_then_tested(proposed):
    root = {"workspaces": ["libs/**", "/", "", "../*"], "scripts": {"build": "tsc -b"}}
    file, _ = proposed({"package.json": root, "libs/a/package.json": TESTED})
    assert file.check == ("npm run build", "npm run test --workspaces --if-present")


def test_npms_placeholder_is_no_check(proposed):
    file, advice = proposed({"package.json": {"scripts": {"test": 'echo "Error: no test specified"'}}})
    assert (file.check, "No tests were found" in advice) == ((), True)


def test_a_given_image_or_a_devcontainers_replaces_debians_packages(proposed):
    file, _ = proposed({"package.json": TESTED, ".nvmrc": "20"}, image="images.test/node:1")
    assert (file.image, file.prepare) == ("images.test/node:1", None)
    file, advice = proposed({".devcontainer.json": {"image": "a", "onCreateCommand": "b", "mounts": ["c"]}})
    assert file == ProjectFile(setup="sh -c b &&\nnpm install --no-package-lock", check="npm run test")
    assert ("gives image, setup" in advice, "mounts" in advice) == (True, True)


def test_projects_one_folder_down_are_each_set_up_and_what_is_missing_is_said(proposed):
    files = {
        "the api/go.mod": "go 1.24",
        "the api/go.sum": "",
        "web/package.json": TESTED,
        "docs/setup.py": "",
    }
    file, advice = proposed(files)
    assert file.setup == "(cd 'the api' && go mod download) &&\n(cd web && npm install --no-package-lock)"
    assert file.check == ("cd 'the api' && go test ./...", "cd web && npm run test")
    assert ("needs Go 1.24" in advice, "registries.go" in advice) == (True, True)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"README": ""}, "no Python, Node, Go or Rust project"),
        ({"package.json": "{\n,}"}, r"package\.json cannot be read: .*line 2"),
        ({"Cargo.toml": "a = " + "[" * 5000}, r"Cargo\.toml cannot be read"),
    ],
)
def test_what_cannot_be_understood_is_refused(proposed, files, message):
    with pytest.raises(BadInput, match=message):
        proposed(files)


@pytest.mark.parametrize(
    ("accepting", "refusing"),
    [
        *(("", "<3.11"), (">=3.9, !=3.10.*", ">=3.9, !=3.11.*"), ("~=3.9", "~=3.9.1"), ("^3.8", "^3.12")),
        *(("~3.11", "~3.10"), ("3.x", "2.x"), ("2 - 3", "1 - 2"), ("2 || >= 3.11.2", "2 || >= 3.11.3")),
    ],
)
def test_version_ranges_are_read_in_each_tools_spelling(accepting, refusing):
    assert (accepts(accepting, (3, 11, 2)), accepts(refusing, (3, 11, 2))) == (True, False)


@pytest.mark.parametrize(
    ("proxy", "database", "hosts", "passed_on"),
    [
        ("https://me:hunter2@a.test/go/,direct", "off", ("a.test",), "https://a.test/go/,direct"),
        ("file:///x,a.test:8443|off", "b.test+key", ("a.test:8443", "b.test"), "https://a.test:8443|off"),
        ("http://a.test", "b.test+key https://me:hunter2@c.test/b", ("a.test", "c.test"), "http://a.test"),
        ("direct", "b.test", (), None),
        ("https://[,https://hunter2/x@a.test", "", (), None),
    ],
)
def test_gos_hosts_come_from_the_users_variables(proposed, monkeypatch, proxy, database, hosts, passed_on):
    monkeypatch.setenv("GOPROXY", proxy)
    monkeypatch.setenv("GOSUMDB", database)
    file, advice = proposed(GO)
    assert (file.hosts, file.env.get("GOPROXY")) == (hosts, passed_on)
    assert ("registries.go" in advice, "redirect" in advice) == (not hosts, True)
    assert "hunter2" not in f"{file}{advice}"


@pytest.mark.parametrize(("own", "env"), [("usual.test", {}), ("own.test", {"GOPROXY": "https://own.test"})])
def test_go_is_asked_away_from_the_repository_and_its_default_is_not_passed_on(proposed, programs, own, env):
    (programs / "go").write_text(f"""#!/bin/sh
[ "$(pwd -P) $GOTOOLCHAIN" = "/ local" ] || exit 1
case "$2 $GOENV" in
GOSUMDB*) echo sums.test ;;
*off) echo https://usual.test ;;
*) echo https://{own} ;;
esac""")
    (programs / "go").chmod(0o755)
    file, _ = proposed(GO)
    assert (set(file.hosts), file.env) == ({own, "sums.test"}, env)


def test_a_go_workspace_downloads_unless_it_is_vendored(proposed):
    assert proposed({"go.work": "use ./services/a", "services/a/go.sum": ""})[0].setup == "go mod download"
    assert proposed({"vendor/modules.txt": ""})[0].setup is None


def test_a_devcontainers_commands_run_first_in_a_shell_of_their_own(proposed):
    file, _ = proposed({".devcontainer.json": {"postCreateCommand": "cd a; make # all"}, "test_a.py": ""})
    assert file.setup == "sh -c 'cd a; make # all' &&\npip install pytest"


@pytest.mark.parametrize("image", [None, "golang:1.22"])
def test_one_languages_image_gets_the_others_tools_from_debian(proposed, image):
    file, _ = proposed({**GO, "package.json": TESTED}, image)
    assert (file.image, file.prepare) == ("golang:1.22", DEBIANS_NODE)
    file, _ = proposed({"requirements.txt": "a"}, image)
    assert file.image == "golang:1.22"
    assert file.prepare.startswith(f"({DEBIANS_NODE}) &&\n(command -v pip || ")


def test_no_image_is_named_where_two_languages_need_their_own(proposed):
    file, advice = proposed({**GO, "package.json": TESTED, ".nvmrc": "22"})
    assert (file.image, advice.count("Make one image for all")) == (None, 2)
