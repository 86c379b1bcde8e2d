"""Where a task's work is, and the commands that read, take, accept and verify it."""

from collections.abc import Iterator
from pathlib import Path
from shlex import quote

from taskcell.core.remote import is_upload, is_url
from taskcell.core.result import Outcome, Result
from taskcell.fleet.operations.acceptable import obstacle
from taskcell_api.cli.watching.attempts import agents_run
from taskcell_api.client import TaskView

Step = tuple[str, str]


def next_steps(task: TaskView, result: Result) -> Iterator[Step]:
    bundle = Path(result.bundle)
    latest = task.accepted if task.accepted and task.accepted.branch else result
    yield from delivered(task, latest.branch, latest.pr_url, bundle)
    if not (latest.branch or task.base.tip or task.spec.is_replay) and (bundle / "change.bundle").is_file():
        branch = task.base.branch_for(task.id)
        yield "kept work", str(bundle / "change.patch")
        yield from _from_bundle(task, bundle, branch)
    if latest is result and obstacle(task.model_copy(update={"result": result})) is None:
        yield "deliver it" if task.accepted else "accept it", f"taskcell accept {task.id}"
    if result.commit and task.spec.prompt and task.base.repository and not task.base.tip:
        yield "follow up", f'taskcell resume {task.id} "..."'
    if (bundle / "report.md").is_file():
        yield "report", str(bundle / "report.md")
    if result.outcome is Outcome.NEEDS_REVIEW:
        run = agents_run(task, result)
        yield "log", f"taskcell logs {task.id}" + (f" --run {run}" if run else "")
    yield "isolation", f"{result.isolation}, {result.enforcement} enforcement"
    if (tokens := result.tokens).total:
        yield "tokens", f"{tokens.input + tokens.cached_input:,} in, {tokens.output:,} out"
    if is_url(result.bundle):  # a fleet's, which could not be fetched
        return
    yield "bundle", f"{bundle} (open summary.html)"
    yield "verify it", f"taskcell verify {quote(str(bundle))}"


def delivered(task: TaskView, branch: str | None, pr_url: str | None, bundle: Path) -> Iterator[Step]:
    if pr_url:
        yield "pull request", pr_url
    if branch is None:
        return
    yield "branch", branch
    if is_upload(task.base.repository) and not task.base.checkout:  # it was sent from somewhere else
        if task.base.tip is None and (bundle / "change.bundle").is_file():
            yield from _from_bundle(task, bundle, branch)
    elif not is_url(task.base.repository):
        yield "read it", f"{_git(task)} diff {task.base.commit[:12]} {quote(branch)}"
        yield "take it", f"{_git(task)} merge {quote(branch)}"
    elif task.base.tip is None:
        yield "take it", _fetch(task, task.base.repository, branch)


def clone_of(task: TaskView) -> str | None:
    """The user's own repository, if it is known."""
    base = task.base
    return base.checkout if is_url(base.repository) or is_upload(base.repository) else base.repository


def _from_bundle(task: TaskView, bundle: Path, branch: str) -> Iterator[Step]:
    yield "take it", _fetch(task, str(bundle / "change.bundle"), branch)
    if (content := bundle / "change.lfs.tar").is_file():
        store = f'"$({_git(task)} rev-parse --path-format=absolute --git-common-dir)"'
        yield "with its LFS", f"tar -xf {quote(str(content))} -C {store} --one-top-level=lfs"


def _fetch(task: TaskView, source: str, branch: str) -> str:
    return f"{_git(task)} fetch {quote(source)} {quote(f'{branch}:{branch}')}"


def _git(task: TaskView) -> str:
    folder = clone_of(task)
    return "git" if not folder or Path(folder) == _current_folder() else f"git -C {quote(folder)}"


def _current_folder() -> Path | None:
    try:
        return Path.cwd()
    except OSError:
        return None
