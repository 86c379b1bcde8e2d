"""What was typed into the form for a new task, made into a submission. No I/O."""

import hashlib
import os
import re
from typing import Annotated

from pydantic import ConfigDict, Field, SecretStr

from taskcell.core.documents import from_flags
from taskcell.core.errors import BadInput
from taskcell.core.providers import PROVIDERS
from taskcell.core.remote import TOKEN_VARIABLES
from taskcell.core.task import TaskSpec
from taskcell.core.value import Value
from taskcell.policy.document import Policy
from taskcell_api.bodies import Credential, Submission

LABELS = {
    "prompt": "Prompt",
    "repo": "Repository",
    "ref": "Start from",
    "check": "Checks",
    "report": "Ask for a report",
    "setup": "Setup",
    "image": "Image",
    "ignore_project_file": "Ignore the project file",
    "model": "Model",
    "model_url": "Model URL",
    "command": "Command",
    "attempts": "Attempts",
    "may_change": "May change",
    "allow": "Allowed hosts",
    "allow_project_hosts": "Allow the project file's hosts",
    "stored_policy": "Stored policy",
    "timeout": "Time limit",
    "deliver": "Deliver as",
    "target": "Target branch",
    "draft": "Open a draft",
    "forge": "Forge",
}

_FLAG = re.compile(r"(?<![\w-])--([a-z]+(?:-[a-z]+)*)(?![\w-])")
_PHRASES = {
    "Export it, or choose": "Type it in above, or choose",
    "Export a token that": "Give a “Forge token” that",
    "the prompt: ": "“Prompt”: ",
    "give a prompt, or": "give a “Prompt”, or a",
}
_SECRETS = {"deepseek_key", "anthropic_key", "openai_key", "forge_token"}
_NO_SECRET = SecretStr("")


class TaskForm(Value):
    """A field that was left blank is empty, and an unticked box is not sent."""

    model_config = ConfigDict(hide_input_in_errors=True, defer_build=False)

    nonce: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]  # of the page that showed the form
    prompt: str = ""
    repo: str = ""
    ref: str = ""
    check: str = ""
    report: bool = False
    setup: str = ""
    image: str = ""
    ignore_project_file: bool = False
    model: str = ""
    model_url: str = ""
    command: str = ""
    attempts: int = 1
    may_change: str = ""
    allow: str = ""
    allow_project_hosts: bool = False
    stored_policy: str = ""
    timeout: str = ""
    deliver: str = ""
    target: str = ""
    draft: bool = False
    forge: str = ""
    deepseek_key: Credential = _NO_SECRET
    anthropic_key: Credential = _NO_SECRET
    openai_key: Credential = _NO_SECRET
    forge_token: Credential = _NO_SECRET

    @property
    def idempotency_key(self) -> str:
        """Sending the same twice makes one task, and a form that was edited since makes another."""
        typed = ascii(self.model_dump(exclude=_SECRETS))
        return f"console-{hashlib.sha256(typed.encode()).hexdigest()}"

    def submission(self, *, own_machine: bool) -> Submission:
        """Raises `BadInput`. `own_machine` says that the server's home folder is the submitter's."""
        typed = self.model_dump(include=LABELS.keys() & TaskSpec.model_fields.keys(), exclude_defaults=True)
        fields: dict[str, object] = {"repo": None}
        for name, value in typed.items():
            if name in ("check", "may_change"):
                fields[name] = _lines(value)
            elif not isinstance(value, str):
                fields[name] = value
            elif text := value.replace("\r\n", "\n").strip():
                fields[name] = text
        if own_machine and (repo := self.repo.strip()).startswith("~/"):
            fields["repo"] = os.path.expanduser(repo)
        spec = from_flags(TaskSpec, fields)

        hosts = self.allow.replace(",", " ").split()
        if self.stored_policy and hosts:
            raise BadInput("--stored-policy is the whole policy; empty --allow, or choose no stored policy")
        return from_flags(
            Submission,
            {
                "spec": spec,
                "policy": Policy().allowing(hosts) if hosts else Policy(),
                "stored_policy": self.stored_policy.strip() or None,
                "credentials": self._credentials(spec),
            },
        )

    def _credentials(self, spec: TaskSpec) -> dict[str, SecretStr]:
        # Only the host can tell which kind a forge is, and it uses just that kind's token.
        typed = dict.fromkeys(TOKEN_VARIABLES.values(), self.forge_token)
        typed |= {provider.key_variable: getattr(self, f"{name}_key") for name, provider in PROVIDERS.items()}
        return {
            name: SecretStr(key)
            for name in spec.credentials
            if (key := typed[name].get_secret_value().strip())
        }


def in_the_forms_words(message: str) -> str:
    """Refusals are written for the command line. A flag that the form has becomes its field's label."""

    def label(flag: re.Match[str]) -> str:
        name = LABELS.get(flag[1].replace("-", "_"))
        return f"“{name}”" if name else flag[0]

    for theirs, ours in _PHRASES.items():
        message = message.replace(theirs, ours)
    return re.sub(r"^[a-z]+ ", lambda word: word[0].capitalize(), _FLAG.sub(label, message))


def _lines(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split("\n"))))
