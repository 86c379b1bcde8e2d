import json

import pytest
import yaml

from taskcell.core.errors import BadInput
from taskcell.core.home import Home
from taskcell.core.task import TaskSpec
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.mirror import Mirrors
from taskcell.policy.document import Policy
from taskcell.policy.operator import OperatorConfig
from taskcell.policy.protected import protected_paths
from taskcell.run.project import devcontainer
from taskcell.run.project.file import NAMES
from taskcell.run.project.merging import with_project
from tests.support.repos import commit, make_repo

FILE = """\
image: node:22
setup: |
  make é
  make two
check: [make test]
junit: out/*.xml
env: {CI: true, PORT: 080, VERSION: 1.10}
services:
  postgres:
  web: {run: make serve, port: 8000}
hosts: [API.example.test]
"""
AS_JSON = {
    **yaml.safe_load(FILE),
    "env": {"CI": True, "PORT": "080", "VERSION": "1.10"},
}
CONTAINER = json.dumps(
    {"image": "other:1", "containerEnv": {"CI": "no", "A": "b"}, "postCreateCommand": "up", "mounts": ["a"]}
)


@pytest.fixture
def merged(tmp_path):
    async def merged(files, ref=None, **fields):
        repo = make_repo(tmp_path / "repo", files) if files is not None else tmp_path / "repo"
        repository, mirrors = LocalRepository(repo), Mirrors(Home(tmp_path, tmp_path), "default")
        spec = TaskSpec(prompt="fix", repo=str(repo), ref=ref, **fields)
        return await with_project(
            spec, Policy(), await repository.pin(ref), repository, mirrors, OperatorConfig()
        )

    return merged


@pytest.mark.parametrize(
    ("name", "content"),
    [
        pytest.param("taskcell.yaml", FILE, id="plain"),
        pytest.param("taskcell.yml", FILE.replace("\n", "\r\n").encode("utf-8-sig"), id="bom-crlf"),
        pytest.param("taskcell.json", json.dumps(AS_JSON, indent="\t").encode("utf-16"), id="json"),
    ],
)
async def test_every_spelling_of_the_file_gives_the_same_task(merged, name, content):
    spec, policy, base = await merged({name: content}, allow_project_hosts=True)
    assert spec == TaskSpec(
        prompt="fix",
        repo=spec.repo,
        allow_project_hosts=True,
        image="node:22",
        setup="make é\nmake two\n",
        check="make test",
        junit="out/*.xml",
        env={"CI": "true", "PORT": "080", "VERSION": "1.10"},
        services=["postgres", {"name": "web", "run": "make serve", "port": 8000}],
    )
    assert policy == Policy().allowing(["api.example.test"])
    assert base.described == {name: ("image", "setup", "check", "junit", "env", "services")}


async def test_the_submitter_wins_over_the_file_and_the_file_over_the_devcontainer(merged):
    files = {"taskcell.yaml": FILE, ".devcontainer.json": CONTAINER}
    spec, policy, base = await merged(files, check="mine", env={"PORT": "1"}, services=["redis", "postgres"])
    assert (spec.image, spec.setup, spec.check, spec.junit) == (
        "node:22",
        "make é\nmake two\n",
        ("mine",),
        (),
    )
    assert spec.env == {"CI": "true", "PORT": "1", "VERSION": "1.10", "A": "b"}
    assert [service.name for service in spec.services] == ["web", "redis", "postgres"]
    assert (policy, base.described[".devcontainer.json"]) == (Policy(), ("env",))
    assert [notice.split()[0] for notice in base.notices] == ["Not", "taskcell.yaml"]


async def test_only_the_base_commit_counts(merged, tmp_path):
    repo = make_repo(tmp_path / "repo", {"taskcell.yaml": "check: first"})
    commit(repo, {"taskcell.yaml": "check: second"})
    (repo / "taskcell.yaml").write_text("check: uncommitted")
    assert (await merged(None))[0].check == ("second",)
    assert (await merged(None, ref="HEAD~"))[0].check == ("first",)


async def test_a_report_takes_the_setup_but_not_the_checks(merged):
    spec, _, _ = await merged({"taskcell.yaml": "setup: make\ncheck: make test"}, report=True)
    assert (spec.setup, spec.check) == ("make", ())


async def test_the_file_can_choose_or_drop_the_devcontainer(merged):
    files = {".devcontainer/devcontainer.json": "broken", ".devcontainer/ci/devcontainer.json": CONTAINER}
    spec, _, _ = await merged(
        {**files, "taskcell.yaml": "devcontainer: ./.devcontainer/ci/devcontainer.json"}
    )
    assert (spec.image, spec.setup) == ("other:1", "up")
    assert (await merged({"taskcell.yaml": "devcontainer: false"}))[0].image is None


async def test_an_image_that_the_submitter_replaces_needs_no_grant(merged):
    with pytest.raises(BadInput, match="nobody has granted its registry"):
        await merged({"taskcell.yaml": "image: images.test/app"})
    assert (await merged(None, image="mine"))[0].image == "mine"


async def test_reprove_needs_a_check_from_somewhere(merged):
    branch = {"ref": "main", "target": "main", "reprove": True}
    with pytest.raises(BadInput, match="at least one --check"):
        await merged({"taskcell.yaml": "setup: make"}, **branch)
    assert (await merged({"taskcell.yaml": "check: make"}, **branch))[0].check == ("make",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("checks: [a]", "line 2: 'checks' is not a key; did you mean 'check'?"),
        ("setup: b", "line 2: 'setup' is already set on line 1"),
        ("services:\n  web:\n    run: a\n    prot: 1", "line 5: 'prot' is not a key of services[0]; did you"),
        ("services:\n  redis:\n  redis:", "line 4: 'redis' is already set on line 3"),
        ("may-change: '*'", "line 2: 'may-change' is not a key"),
        ("policy: {user: root}", "line 2: 'policy' is not a key"),
        ("hosts: [{allow: a.test, to: '127.0.0.1:22'}]", "line 2: hosts[0]: it must be one piece of text"),
        ("hosts: ['*.com']", "line 2: hosts[0]: that is anyone's server"),
        ("image: oci:/var/images/a", "line 2: image: a repository cannot name a path"),
        ("env: {PATH: 'bin:$PATH'}", "write ${image:PATH}"),
        ("devcontainer: ../devcontainer.json", "line 2: devcontainer: write false, or a path"),
        ("devcontainer: .devcontainer/a.json", "there is no file .devcontainer/a.json"),
    ],
)
async def test_a_mistake_is_refused_with_its_line_and_the_way_around_it(merged, text, message):
    with pytest.raises(BadInput, match=r"(?s)^taskcell\.yaml.*--ignore-project-file") as refusal:
        await merged({"taskcell.yaml": f"setup: a\n{text}"})
    assert message in str(refusal.value)


async def test_a_link_or_a_second_file_is_refused_unless_the_files_are_ignored(merged, tmp_path):
    repo = make_repo(tmp_path / "repo", {"other.yaml": "check: a"})
    (repo / "taskcell.yaml").symlink_to("other.yaml")
    with pytest.raises(BadInput, match="it is a symlink"):
        await merged({})
    with pytest.raises(BadInput, match="are both there"):
        await merged({"taskcell.json": "{}"})
    spec, _, base = await merged(None, ignore_project_file=True)
    assert (spec.check, base.described) == ((), {})


def test_every_file_that_can_be_read_is_a_protected_path():
    names = (*NAMES, *devcontainer.NAMES, ".devcontainer/ci/devcontainer.json")
    assert [name for name in names if not protected_paths(()).matches(name)] == []
