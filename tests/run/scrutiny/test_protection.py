import pytest

from taskcell.policy.protected import protected_paths
from taskcell.run.scrutiny.protection import check_protection

CI = ".github/workflows/ci.yml"


def link(target):
    return "120000", target


def submodule(digit):
    return "160000", digit * 40


def test_the_defaults_cover_each_kind_and_leave_ordinary_work_alone():
    guarded = [
        CI,
        ".gitlab-ci.yml",
        ".forgejo/workflows/a.yaml",
        "ci/Jenkinsfile",
        "docs/CODEOWNERS",
        ".husky/pre-push",
    ]
    guarded += [
        ".gitmodules",
        "lib/AGENTS.md",
        ".claude/settings.json",
        "web/.vscode/tasks.json",
        ".taskcell/expect.yaml",
    ]
    ordinary = ["src/owners/a.py", "src/workflows/ci.yml", "agents/base.py", ".github/ISSUE_TEMPLATE/bug.yml"]
    ordinary += ["README.md", ".gitignore", "package.json", ".vscode/extensions.json", "taskcell/run.py"]
    assert list(filter(protected_paths(()).matches, guarded + ordinary)) == guarded


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ({CI: "on"}, {"old.yml": "on"}, f"{CI} (deleted)"),
        ({"new.yml": "on"}, {CI: "on"}, f"{CI} (added)"),
        ({".husky/a": "x"}, {".husky/a": ("100755", "x")}, ".husky/a (mode changed)"),
        ({}, {".github": link("x"), "x/workflows/a.yml": "on"}, ".github (symlink added)"),
        ({}, {".GitHub/workflows/\udcff\x1b.yml": "on"}, r".GitHub/workflows/\udcff\x1b.yml (added)"),
        ({"lib": submodule("1")}, {"lib": submodule("2")}, "lib (submodule changed)"),
        ({"lib": submodule("1")}, {"lib/a.c": "x"}, "lib (submodule deleted)"),
        (
            {"CLAUDE.md": link("d/a"), "d/a": link("../[b]"), "[b]": "x", "b": "x"},
            {"CLAUDE.md": link("d/a"), "d/a": link("../[b]"), "[b]": "y", "b": "y"},
            "[b] (changed)",
        ),
    ],
)
async def test_every_way_to_touch_a_protected_path_is_named(changed, before, after, named):
    [reason], allowed = await check_protection(*await changed(before, after), (), ())
    assert (reason.code, allowed) == ("protected_path", ())
    assert f"protected: {named}. " in reason.message


async def test_a_policy_adds_and_takes_out_and_a_task_lets_through(changed):
    made = await changed(
        {}, {CI: "on", "AGENTS.md": "x", "deploy/a": "x", "lib": submodule("1"), "a.py": "x"}
    )
    configured = ["deploy/", "!AGENTS.md", "!lib"]
    [reason], allowed = await check_protection(*made, configured, [".github/**", "a.py"])
    assert "protected: deploy/a (added). " in reason.message
    assert allowed == (CI,)
    assert await check_protection(*made, configured, ["**"]) == ((), (CI, "deploy/a"))
