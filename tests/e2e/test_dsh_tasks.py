"""Real dsh, with a scripted model, from the command line to a verified bundle."""

import subprocess
import sys
import tarfile

import pytest

from taskcell_api.scripted_model import Call, Forever, Say, Status
from tests.support.commands import read_until
from tests.support.dsh import KEY, bash
from tests.support.repos import FIX, PYTEST, branches, git, make_repo
from tests.support.tasks import holders_of, scripted


@pytest.mark.vm
def test_the_demo_proves_a_fix_and_says_that_its_model_is_scripted(vm_tasks):
    ran = vm_tasks.taskcell("demo")
    assert ran.code == 0, ran.err
    assert all(words in ran.out + ran.err for words in ("scripted", "work VM restored", "Proven", "Verified"))


@pytest.mark.vm
def test_a_bug_in_a_real_project_is_fixed_and_the_key_is_nowhere(vm_tasks, tmp_path):
    pip = (sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary=more-itertools")
    subprocess.run([*pip, "-d", tmp_path, "more-itertools==10.5.0"], check=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        files = {m.name.partition("/")[2]: sdist.extractfile(m).read() for m in sdist if m.isfile()}
    path, right, wrong = (
        "more_itertools/recipes.py",
        "list(islice(iterable, n))",
        "list(islice(iterable, n + 1))",
    )
    original = files[path].decode()
    repo = make_repo(
        tmp_path / "repo", files | {path: original.replace(f"return {right}", f"return {wrong}")}
    )
    # A pattern, so that the search does not itself put the key in the guest, or in the witnessed arguments.
    search = f"grep -rlas '[{KEY[0]}]{KEY[1:]}' /proc/[0-9]*/environ /run /tmp /home /etc; echo searched $?"
    steps = (
        Call("read", file_path=path, limit=20),
        Call("edit", file_path=path, old_string=f"return {wrong}", new_string=f"return {right}"),
        bash(search),
        Say("Fixed an off-by-one error in take."),
    )
    check = f"{PYTEST} tests/test_recipes.py -k 'Take or Tail or Consume or Nth'"
    with scripted(*steps) as (model, flags, env):
        ended = vm_tasks.run(repo, "Fix the failing test", "--check", check, *flags, env=env)

    assert ended.verdict == "pr"
    assert git(repo, "show", f"{ended.result['branch']}:{path}") == original.strip()
    assert all(started["restored"] for started in ended.logged("vm.started"))
    assert {request.headers["x-api-key"] for request in model.requests} == {KEY}
    assert "'searched " in str(model.requests[-1].body["messages"][-1])
    home = vm_tasks.server.home
    assert holders_of(KEY, home.root, home.cache / "snapshots") == []


@pytest.mark.fast
def test_an_agents_word_that_the_tests_pass_counts_for_nothing(fast_tasks):
    repo = fast_tasks.repo()
    with (
        scripted(bash("echo '# fixed' >> calc.py"), Say("All tests pass.")) as (_, flags, env),
        fast_tasks.start(
            repo, "Fix the failing test", "--check", PYTEST, "--retries", "0", *flags, env=env
        ) as process,
    ):
        read_until(process.stderr, "bash: echo")
        ended = fast_tasks.finish(process)

    assert (ended.verdict, ended.code, branches(repo)) == (["checks_failed"], 3, ["main"])
    assert "1 failed" in ended.output("check")
    assert ended.result["tokens"]["output"] > 0
    git(repo, "apply", ended.bundle / "change.patch")
    assert (repo / "calc.py").read_text().endswith("# fixed\n")


@pytest.mark.fast
def test_dshs_last_message_is_the_report(fast_tasks):
    with scripted(bash("cat calc.py"), Say("[add](calc.py#L2) subtracts.")) as (_, flags, env):
        ended = fast_tasks.run(fast_tasks.repo(), "Why does the test fail?", "--report", *flags, env=env)
    assert ended.verdict == "report"
    assert (ended.bundle / "report.md").read_text() == "[add](calc.py#L2) subtracts."


def tried(tasks, *steps):
    check = "grep -q 'a + b' calc.py || { seq 200000; echo still subtracts; false; }"
    with scripted(*steps) as (model, flags, env):
        ended = tasks.run(tasks.repo(), "Fix it", "--check", check, *flags, env=env)
    return ended, str(model.requests[-1].body["messages"])


@pytest.mark.fast
def test_failed_checks_go_back_to_the_same_session_and_the_next_try_is_checked_afresh(fast_tasks):
    ended, told = tried(fast_tasks, bash("touch notes"), Say("First."), bash(FIX), Say("Second."))
    first, second = (taken["commit"] for taken in ended.logged("change.taken"))
    assert (ended.verdict, ended.result["commit"]) == ("pr", second)
    assert sorted(vm["role"] for vm in ended.logged("vm.started")) == ["check", "check", "check", "work"]
    assert [check["commit"] for check in ended.logged("check.finished")][1:] == [first, second]
    assert all(words in told for words in ("First.", "taskcell cut", "199999\\n200000\\nstill subtracts"))
    assert len(told) < 60_000


@pytest.mark.fast
def test_a_try_that_changes_nothing_is_the_last(fast_tasks):
    ended, _ = tried(fast_tasks, bash("touch notes"), Forever(Say("Done.")))
    assert (ended.verdict, len(ended.logged("check.finished"))) == (["checks_failed"], 2)
    assert len(ended.result["checks"]) == 1


@pytest.mark.fast
def test_a_later_try_that_dies_keeps_its_work_and_the_failure_but_not_the_old_results(fast_tasks):
    ended, _ = tried(fast_tasks, bash("touch notes"), Say("Done."), bash(FIX), Forever(Status(401)))
    first, second = (taken["commit"] for taken in ended.logged("change.taken"))
    assert ended.verdict == ["model_unavailable", "checks_failed"]
    assert (ended.result["commit"], ended.result["checks"]) == (second, [])
    assert first[:12] in ended.messages
