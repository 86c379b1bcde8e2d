"""`taskcell demo`: an ordinary task, on a copy of `example-repo`, which has one real bug.

dsh, the VMs, the check and the proof are always real. Without a provider's key the model is a script.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from pydantic import SecretStr

from taskcell.core.documents import from_flags
from taskcell.core.errors import BadInput, TaskcellError
from taskcell.core.providers import DEFAULT_MODEL, Model
from taskcell.core.task import TaskSpec
from taskcell.policy.document import Policy
from taskcell.proof import verify
from taskcell_api.cli.doctor import require_ready
from taskcell_api.cli.evidence.verify import print_verification, verification_json
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.server import connect
from taskcell_api.cli.submitting.submission import Submission, credentials_for
from taskcell_api.cli.submitting.submit import run_task
from taskcell_api.cli.terminal import Terminal
from taskcell_api.cli.watching.ending import exit_code
from taskcell_api.scripted_model import Call, Say, ScriptedModel, Step

PROMPT = "Fix the failing test"
CHECK = "python3 -m unittest"
_REAL_MODELS = (DEFAULT_MODEL, "anthropic/claude-sonnet-4-5", "openai/gpt-5")
SCRIPT: tuple[Step, ...] = (
    Call("read", file_path="pages.py"),
    Call(
        "edit",
        file_path="pages.py",
        old_string="items // per_page",
        new_string="(items + per_page - 1) // per_page",
    ),
    Call("bash", command=CHECK, description="Run the tests"),
    Say("page_count rounded down, so a short last page was dropped. It now rounds up."),
)


def demo(arguments: Namespace, terminal: Terminal) -> Exit:
    model = _real_model(arguments)
    if os.environ.pop("TASKCELL_URL", None):  # a fleet could not reach the scripted model
        os.environ.pop("TASKCELL_TOKEN", None)
        terminal.note("The demo runs on this machine, and not on the fleet that TASKCELL_URL names.")
    require_ready()
    flags = {"prompt": PROMPT, "repo": ".", "check": CHECK, "model_url": arguments.model_url}
    spec = from_flags(TaskSpec, flags | {"model": model or DEFAULT_MODEL})
    credentials = credentials_for(spec, Policy())
    if model and not credentials:
        raise BadInput(f"{spec.model} needs {spec.credentials[0]}; export it, or use --scripted")

    with ExitStack() as stack:
        client = stack.enter_context(connect(terminal))
        if model is None:
            script = stack.enter_context(ScriptedModel(SCRIPT))
            spec = spec.model_copy(update={"model_url": script.url("deepseek")})
            credentials = dict.fromkeys(spec.credentials, SecretStr("a-script-needs-no-key"))
        spec = spec.model_copy(update={"repo": str(_make_repository())})
        _introduce(spec, terminal, scripted=model is None)
        result = run_task(client, Submission(spec, Policy()), credentials, terminal)
        assert result is not None, "the demo does not detach"
        verification = verify(Path(result.bundle), client.key().encode())

    terminal.say()
    print_verification(verification, terminal, "home")
    terminal.say("\nNow try a repository of your own; `submit-task --help` shows how.")
    facts = {
        "repository": spec.repo,
        "scripted": model is None,
        "verification": verification_json(verification, "home"),
    }
    terminal.answer(result.model_dump(mode="json") | facts)
    return exit_code(result) if verification.ok else Exit.ERROR


def _real_model(arguments: Namespace) -> str | None:
    if arguments.scripted:
        if arguments.model or arguments.model_url:
            raise BadInput("--scripted uses no real model; leave out --model and --model-url")
        return None
    keyed = (m for m in _REAL_MODELS if os.environ.get(Model.parse(m).provider.key_variable, "").strip())
    model: str | None = arguments.model or next(keyed, DEFAULT_MODEL if arguments.model_url else None)
    return model


def _introduce(spec: TaskSpec, terminal: Terminal, *, scripted: bool) -> None:
    assert spec.repo is not None, "only a sandbox has none"
    terminal.note(f"{spec.repo} is a new repository with one bug. This is the task:")
    terminal.note("  " + shlex.join(["submit-task", PROMPT, "--repo", spec.repo, "--check", CHECK]), "strong")
    if scripted:
        terminal.note(
            "The model is scripted: it plays back a known fix. dsh, the VMs and the proof are real.\n"
            "With DEEPSEEK_API_KEY, ANTHROPIC_API_KEY or OPENAI_API_KEY set, the demo uses a real model.\n",
            "warning",
        )
    else:
        terminal.note(
            f"The model is real: {spec.model}, paid for by {spec.credentials[0]}. --scripted uses none.\n",
            "warning",
        )


def _make_repository() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="taskcell-demo-"))
    for source in Path(__file__).with_name("example-repo").glob("*.py"):
        shutil.copyfile(source, folder / source.name)
    # None of the user's git settings apply: they could ask for a signature, or run hooks.
    environment = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
    git = ["git", "-c", "user.name=taskcell", "-c", "user.email=taskcell@localhost"]
    for step in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Split a list into pages"]):
        done = subprocess.run([*git, *step], cwd=folder, env=environment, capture_output=True, check=False)
        if done.returncode:
            raise TaskcellError(f"git {step[0]} failed in {folder}: {done.stderr.decode(errors='replace')}")
    return folder
