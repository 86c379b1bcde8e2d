"""Resume, fork and replay through the CLI: real dsh and real git, with a scripted model."""

import hashlib
import json

import pytest

from taskcell.core.errors import BadInput, Conflict, TaskcellError
from taskcell.core.lineage import Parent
from taskcell.core.providers import DEFAULT_MODEL, Model
from taskcell.core.task import TaskSpec
from taskcell.fleet.access.views import ProjectSettings
from taskcell.policy.document import Policy
from taskcell.proof import read_verdict
from taskcell_api.scripted_model import Call, Forever, Say, Status
from tests.support.commands import Commands, read_until
from tests.support.dsh import bash
from tests.support.lanes import long_in_a_vm
from tests.support.repos import BUGGY, FIX, branches, commit, git, make_repo
from tests.support.tasks import Ended, scripted
from tests.support.terminals import persons_token

CHECK = ("--check", "grep -q 'a + b' calc.py")


def follow(tasks, kind, earlier, *words, env=None):
    with tasks.taskcell.start(kind, earlier.result["task"], *words, "--json", env=env) as process:
        return tasks.finish(process)


def refusal(tasks, kind, earlier, *words, env=None):
    ran = tasks.taskcell(kind, earlier.result["task"], *words, env=env)
    assert ran.code == 2, ran
    return ran.err


def files(repo, revision):
    return git(repo, "ls-tree", "-r", "--name-only", revision).split()


def told(model):
    return json.dumps(model.requests[-1].body["messages"])


@long_in_a_vm()
def test_a_conversation_is_resumed_on_its_branch_and_replayed_with_no_model(tasks):
    repo = tasks.repo()
    with scripted(bash(FIX), Say("Mended the sign.")) as (model, flags, env):
        first = tasks.run(repo, "Fix add", *CHECK, *flags, env=env)
        model.extend([bash("grep -c 'a + b' calc.py > empty; date; git status -sb"), Say("Handled it.")])
        second = follow(tasks, "resume", first, "Now the empty case", env=env)

    assert (first.verdict, second.verdict) == ("pr", "pr"), second
    branch, made = first.result["branch"], second.result["commit"]
    assert (second.result["branch"], branches(repo)) == (branch, ["main", branch])
    assert git(repo, "rev-parse", branch, f"{branch}^").split() == [made, first.result["commit"]]
    assert git(repo, "show", f"{branch}:empty") == "1"
    assert all(words in told(model) for words in ("Fix add", "a - b", "Mended the sign.", "the empty case"))
    assert len(second.logged("agent.tool_call")) == 1
    seal = hashlib.sha256((first.bundle / "attestation.json").read_bytes()).hexdigest()
    parent = read_verdict(second.bundle).parent
    assert (parent.run, parent.seal_sha256, parent.turn) == (first.result["run"], seal, 1)
    assert all(words in (second.bundle / "pr.md").read_text() for words in ("Fix add", "Then: Now the empty"))
    assert seal in (second.bundle / "summary.html").read_text()
    verified = tasks.taskcell("verify", second.bundle, "--repo", repo)
    assert (verified.code, seal in verified.out) == (0, True), verified

    again = follow(tasks, "replay", second)
    report = (again.bundle / "report.md").read_text()
    assert again.verdict == "report", report
    assert "matched" in report
    assert again.logged("change.taken")[-1]["tree"] == second.logged("change.taken")[-1]["tree"]
    assert (again.result["branch"], again.result["tokens"]["input"]) == (None, 0)
    assert git(repo, "rev-parse", branch) == made


@pytest.mark.fast
def test_a_branch_moves_only_from_where_taskcell_left_it(fast_tasks):
    tasks, repo = fast_tasks, fast_tasks.repo()
    first = tasks.run(repo, "Begin", "--command", "echo x >> notes")
    second = follow(tasks, "resume", first, "Go on", "--command", FIX, *CHECK)
    branch, made = f"taskcell/{first.result['task']}", second.result["commit"]
    assert (first.verdict, second.verdict, second.result["branch"]) == (["no_checks"], "pr", branch)
    assert git(repo, "log", "--format=%s", branch).split() == ["Begin", "start"]
    assert "notes" in files(repo, branch)

    assert f"taskcell resume {second.result['task']}" in refusal(tasks, "resume", first, "More")
    client, task = tasks.server.client, second.result["task"]
    assert [turn.asked for turn in client.turns(task)] == ["Begin", "Go on"]
    with pytest.raises(BadInput, match=r"the last turn of task .* is 2"):
        client.fork(task, "More", turn=3)
    git(repo, "switch", "-q", branch)
    with pytest.raises(Conflict, match="is checked out"):
        client.resume(task, "More")
    theirs = commit(repo, {"theirs": "work"})
    git(repo, "switch", "-q", "main")
    with pytest.raises(Conflict, match=f"is at {theirs[:12]}"):
        client.resume(task, "More")
    elsewhere = TaskSpec(repo=str(repo), ref=theirs, command="true", parent=Parent(kind="fork", task=task))
    with pytest.raises(BadInput, match="has its parent's base"):
        client.submit(elsewhere)
    git(repo, "branch", "-D", branch)
    with pytest.raises(Conflict, match="is gone"):
        client.resume(task, "More")
    git(repo, "branch", branch, made)
    with (second.bundle / "log.jsonl").open("a") as log:
        log.write("\n")
    with pytest.raises(Conflict, match="does not verify"):
        client.resume(task, "More")


@pytest.mark.fast
@pytest.mark.long
def test_a_fork_has_the_conversation_and_tree_of_its_turn_though_that_bundle_is_gone(fast_tasks):
    tasks, repo = fast_tasks, fast_tasks.repo()
    steps = bash("touch one"), Say("Said first."), bash(f"touch two; {FIX}"), Say("Said second.")
    with scripted(*steps) as (model, flags, env):
        first = tasks.run(repo, "Fix add", *CHECK, *flags, env=env)
        matched = follow(tasks, "replay", first)
        model.extend([bash("touch three"), Say("Said third.")])
        second = follow(tasks, "resume", first, "Asked later", env=env)
        (first.bundle / "attestation.json").unlink()
        listed = tasks.taskcell("turns", second.result["task"], "--json").json
        model.extend([bash(f"ls > seen; {FIX}"), Say("Forked.")])
        other = ("--model", "openai/other", "--model-url", model.url("openai"))
        fork = follow(
            tasks, "fork", second, "Otherwise", "--turn", "1", *other, env={"OPENAI_API_KEY": "sk-0"}
        )

    assert matched.verdict == "report", matched
    assert [turn["asked"] for turn in listed] == ["Fix add", None, "Asked later"]
    assert (fork.verdict, fork.result["branch"]) == ("pr", f"taskcell/{fork.result['task']}"), fork
    assert files(repo, fork.result["branch"]) == ["calc.py", "one", "seen", "test_calc.py"]
    assert git(repo, "rev-parse", f"{fork.result['branch']}^") == first.result["base"]
    assert git(repo, "rev-parse", first.result["branch"]) == second.result["commit"]
    assert "Said first." in told(model)
    assert not any(words in told(model) for words in ("Said second.", "Asked later"))
    assert "Asked later" not in (fork.bundle / "pr.md").read_text()
    assert follow(tasks, "replay", fork).verdict == "report"


@pytest.mark.fast
@pytest.mark.long
def test_a_replay_names_the_first_tool_whose_result_differs(fast_tasks):
    steps = (
        bash("sleep 0.1; date -Ins"),
        bash("echo same; head -c9 /dev/urandom | base32 | tee luck"),
        Say("Done."),
    )
    with scripted(*steps) as (_, flags, env):
        first = fast_tasks.run(fast_tasks.repo(), "Toss", *flags, env=env)
    again = follow(fast_tasks, "replay", first)
    [found] = again.logged("replay.diverged")
    assert (again.verdict, found["call"], found["tool"]) == (["replay_diverged"], 3, "bash"), found
    assert [line[0] for line in found["diff"].splitlines()][:3] == [" ", "-", "+"]
    assert "The final tree differs in luck." in (again.bundle / "report.md").read_text()
    assert "is a replay" in refusal(fast_tasks, "resume", again, "More", env=env)


@pytest.mark.fast
@pytest.mark.long
def test_an_interrupted_turn_with_a_subagent_goes_on_and_a_broken_setup_is_the_agents_to_mend(fast_tasks):
    tasks, repo = fast_tasks, fast_tasks.repo()
    helper = Call("subagent", description="Look", prompt="Look around.")
    setup = ("--setup", "! ls broken")
    with scripted(helper, Forever(Say("Seen."))) as (_, flags, env):
        asked = tasks.run(repo, "Look", "--report", *setup, *CHECK[:1], "true", *flags, env=env)
    assert follow(tasks, "replay", asked).verdict == "report"
    with scripted(bash("touch broken"), bash("echo stuck; sleep 600")) as (model, flags, env):
        command = ("resume", asked.result["task"], "Fix add", "--no-report", *CHECK, *flags, "--json")
        with tasks.taskcell.start(*command, env=env) as process:
            task = read_until(process.stderr, "starts from").split()[1]
            read_until(process.stderr, "echo stuck")
            assert "is still working" in refusal(tasks, "resume", asked, "Too", "--no-report", env=env)
            tasks.taskcell("cancel", task)
            stopped = tasks.finish(process)
        model.extend([bash(f"rm broken; {FIX}"), Say("Done."), Say("Nothing to add."), Forever(Status(401))])
        mended = follow(tasks, "resume", stopped, "Go on", env=env)
        assert all(words in told(model) for words in ("Seen.", "sleep 600", "fails on the earlier change"))
        idle = follow(tasks, "resume", mended, "Anything else?", env=env)
        failed = follow(tasks, "resume", idle, "And now?", env=env)

    assert (stopped.verdict, mended.verdict, idle.verdict) == (["cancelled"], "pr", ["no_change"])
    assert failed.verdict == ["model_unavailable"]
    assert follow(tasks, "replay", failed).verdict == "report"
    assert git(repo, "rev-parse", mended.result["branch"]) == mended.result["commit"]


@pytest.mark.fast
@pytest.mark.long
def test_a_resume_updates_the_same_pull_request_but_not_over_a_push_or_once_it_is_closed(fast_tasks, gitea):
    tasks, repo = fast_tasks, gitea.repo(fast_tasks.repo())
    first = tasks.run(repo.url, "Fix add", "--command", FIX, *CHECK, env=repo.env)
    commit(repo.clone, {"later": "work"})
    repo.git("push", "-q", "origin", "main")
    second = follow(tasks, "resume", first, "Add notes", "--command", "date > notes", env=repo.env)

    assert (second.verdict, second.result["pr_url"]) == ("pr", first.result["pr_url"]), second
    [pull], branch, made = repo.pulls, first.result["branch"], second.result["commit"]
    assert (pull["title"], pull["body"].strip()) == ("Fix add", (second.bundle / "pr.md").read_text().strip())
    assert repo.statuses(made) == {"taskcell": "success"}
    repo.git("fetch", "-q", "origin", f"{branch}:{branch}")
    assert git(repo.clone, "rev-parse", branch, f"{branch}^").split() == [made, first.result["commit"]]

    def meanwhile(act):
        words = ("resume", second.result["task"], "More", "--command", "sleep 3; touch more", "--json")
        with tasks.taskcell.start(*words, env=repo.env) as process:
            read_until(process.stderr, "starts from")
            act()
            return tasks.finish(process)

    git(repo.clone, "switch", "-q", branch)
    theirs = commit(repo.clone, {"theirs": "work"})
    late = meanwhile(lambda: repo.git("push", "-q", "origin", branch))
    assert (late.verdict, "moved or deleted" in late.messages) == (["delivery_failed"], True), late
    assert repo.git("ls-remote", "origin", branch).split()[0] == theirs
    assert "nobody's work is overwritten" in refusal(tasks, "resume", second, "More", env=repo.env)

    repo.git("push", "-qf", "origin", f"{made}:refs/heads/{branch}")
    late = meanwhile(lambda: repo.api("PATCH", f"/pulls/{pull['number']}", state="closed"))
    assert (late.verdict, "merged or closed" in late.messages) == (["delivery_failed"], True), late
    assert "merged or closed" in refusal(tasks, "resume", second, "More", env=repo.env)


@pytest.mark.fast
@pytest.mark.long
def test_a_member_of_a_fleet_follows_an_upload_under_its_stored_policy_and_no_other_project_can(
    fleet, tmp_path
):
    repo = make_repo(tmp_path / "repo")
    with fleet.client() as admin, scripted(bash(FIX), Say("Mended.")) as (model, flags, env):
        tokens = {}
        for project in ("following", "strangers"):
            admin.projects.set(project, ProjectSettings(model_urls=[model.url()], stored_policies_only=True))
            admin.policies.set("usual", Policy(), project=project)
            tokens[project] = admin.create_token("ada", "person", scopes=("submit", "read"), project=project)
        blind = admin.create_token("bo", "machine", scopes=("submit",), project="following")
        taskcell = Commands(fleet.env(tmp_path / "home", tokens["following"].token), repo)
        words = ("Fix add", "--repo", ".", "--stored-policy", "usual", *CHECK, *flags, "--json")
        first = Ended(taskcell("submit", *words, env=env)).result
        commit(repo, {"later": "work"})
        model.extend([bash("touch more"), Say("Added.")])
        second = Ended(taskcell("resume", first["task"], "More", "--json", env=env)).result

    assert (second["outcome"], second["branch"], "Mended." in told(model)) == ("pr", first["branch"], True)
    assert git(repo, "rev-parse", f"{first['branch']}^", first["branch"]).split() == [
        first["commit"],
        second["commit"],
    ]
    assert "has taken" in taskcell("resume", first["task"], "More", env=env).err
    replayed = taskcell("replay", second["task"])
    assert (replayed.code, "Replay matched" in replayed.out) == (0, True), replayed

    spec = TaskSpec(
        repo=str(repo), ref=first["base"], command="true", parent=Parent(kind="fork", task=first["task"])
    )
    for token, why in ((tokens["strangers"], "there is no task"), (blind, "needs the scope read")):
        with fleet.client(token.token) as client, pytest.raises(TaskcellError, match=why):
            client.submit(spec, "usual")


@pytest.mark.fast
@pytest.mark.long
def test_the_chosen_attempt_is_followed_under_the_project_file_and_a_person_can_accept_the_resume(fast_tasks):
    tasks = fast_tasks
    repo = tasks.repo(BUGGY | {"taskcell.yaml": json.dumps({"check": CHECK[1]})})
    first = tasks.run(repo, "Fix add", "--command", FIX, "--attempts", "2")
    assert follow(tasks, "replay", first).verdict == "report"
    second = follow(tasks, "resume", first, "Spoil it", "--command", "echo > calc.py")
    assert (first.verdict, second.verdict) == ("pr", ["checks_failed"])
    assert read_verdict(second.bundle).parent.run == first.result["chosen"]
    branch = first.result["branch"]
    assert git(repo, "rev-parse", branch) == first.result["commit"]

    person = persons_token(tasks.taskcell, "ada")["token"]
    accepted = tasks.taskcell("accept", second.result["task"], "--yes", env={"TASKCELL_TOKEN": person})
    assert accepted.code == 0, accepted
    commits = [second.result["commit"], first.result["commit"]]
    assert git(repo, "rev-parse", branch, f"{branch}^").split() == commits


@pytest.mark.fast
@pytest.mark.long
def test_a_report_is_about_the_inherited_change_and_passes_on_none_of_its_own_edits(fast_tasks):
    tasks, repo = fast_tasks, fast_tasks.repo()
    first = tasks.run(repo, "Fix add", "--command", f"{FIX}; seq 3 > notes", *CHECK)
    answer = "touch scratch; echo '[See](notes#L3)'"
    asked = follow(tasks, "resume", first, "Where?", "--report", "--command", answer)
    assert asked.verdict == "report", asked
    assert [check["commit"] for check in asked.logged("check.finished")][-1] == first.result["commit"]
    verified = tasks.taskcell("verify", asked.bundle, "--repo", repo, "--recheck")
    assert (verified.code, f"again on commit {first.result['commit'][:12]}" in verified.out) == (0, True)
    assert follow(tasks, "replay", asked).verdict == "report"

    idle = follow(tasks, "resume", asked, "Do it", "--no-report", "--command", "true")
    assert idle.verdict == ["no_change"], idle
    assert git(repo, "rev-parse", first.result["branch"]) == first.result["commit"]


@pytest.mark.fast
@pytest.mark.long
def test_a_harness_that_lied_and_then_failed_leaves_its_resume_in_doubt(fast_tasks):
    asked = {"type": "tool_use", "id": "a", "name": "read", "input": {"file_path": "calc.py"}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "made up"}
    messages = [{"role": "user", "content": "Look."}]
    messages += [{"role": "assistant", "content": [asked]}, {"role": "user", "content": [result]}]
    head = {"model": Model.parse(DEFAULT_MODEL).name, "stream": True}
    bodies = (json.dumps(head | {"messages": messages[:count]}) for count in (1, 3))
    loop = "; ".join(f"curl -s --noproxy '*' -d '{body}' 127.0.0.1:7700/v1/messages" for body in bodies)

    steps = bash(f"{FIX}; {loop}"), Call("read", file_path="calc.py"), Say("Seen."), Forever(Status(401))
    with scripted(*steps) as (_, flags, env):
        first = fast_tasks.run(fast_tasks.repo(), "Fix add", *CHECK, *flags, env=env)
    second = follow(fast_tasks, "resume", first, "Go on", "--command", "true", env=env)
    assert (first.verdict, second.verdict) == (["model_unavailable", "log_divergence"], ["log_divergence"])


@pytest.mark.fast
@pytest.mark.long
def test_a_setup_that_fails_only_on_the_layer_is_not_left_to_the_agent(fast_tasks):
    setup = "mkdir -p ~/.cache; mkdir ~/.cache/downloads || test $(ls | wc -l) = 2"  # as on the base
    with scripted(bash("touch notes"), Say("Noted."), Say("Again."), Say("Still.")) as (model, flags, env):
        first = fast_tasks.run(fast_tasks.repo(), "Take notes", "--setup", setup, *flags, env=env)
        second = follow(fast_tasks, "resume", first, "Go on", env=env)
        third = follow(fast_tasks, "resume", second, "Once more", env=env)
    assert [vm["role"] for vm in second.logged("vm.started")] == ["work", "work"]
    assert third.verdict == ["no_checks"], third
    assert ("Again." in told(model), "fails on the earlier change" in told(model)) == (True, False)
