"""A task file and the flags, merged into what is sent to the API."""

import os
import re
from argparse import Namespace
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Discriminator, Field, SecretStr, Tag

from taskcell.core.documents import from_flags, read_document
from taskcell.core.errors import BadInput
from taskcell.core.ids import IDEMPOTENCY_KEY
from taskcell.core.images import located_image
from taskcell.core.remote import is_upload, is_url
from taskcell.core.task import Line, OneOrMany, TaskSpec
from taskcell.policy.document import Policy
from taskcell.run.images.logins import logins_for
from taskcell_api.spelling import as_text


def _policy_form(value: object) -> str:
    return "path" if isinstance(value, str) else "inline"


def _fits_a_header(key: str) -> str:
    if not re.fullmatch(IDEMPOTENCY_KEY, key):
        raise ValueError("write it with up to 200 ASCII characters, and no space")
    return key


PolicyChoice = Annotated[
    Annotated[Line, Tag("path")] | Annotated[Policy, Tag("inline")], Discriminator(_policy_form)
]


class TaskFile(TaskSpec):
    """A task, and the flags that only the command line acts on."""

    policy: PolicyChoice = Policy()
    allow: Annotated[tuple[Line, ...], Field(max_length=256), OneOrMany] = ()
    never_ask: bool = False
    stored_policy: Line | None = None
    priority: Annotated[int, Field(ge=-100, le=100, strict=True)] = 0
    idempotency_key: Annotated[str, AfterValidator(_fits_a_header)] | None = None
    out: Line | None = None
    detach: bool = False
    as_json: bool = Field(False, alias="json")


@dataclass(frozen=True)
class Submission:
    spec: TaskSpec
    policy: Policy
    out: Path | None = None
    detach: bool = False
    as_json: bool = False
    stored_policy: str | None = None  # by its name, in place of `policy`
    priority: int = 0
    idempotency_key: str | None = None

    @property
    def sent_policy(self) -> Policy | str:
        return self.stored_policy or self.policy


def read_submission(arguments: Namespace, inherited: Mapping[str, object] | None = None) -> Submission:
    """`inherited` has an earlier task's values, for the flags that were left out."""
    flags = {**(inherited or {}), **flags_of(arguments)}
    file: Path | None = arguments.file
    if not (file or flags.keys() & {"repo", "sandbox", "build"}):
        raise BadInput("say which repository: --repo . for this folder's, or another path or a forge's URL")
    task = read_document(TaskFile, file, flags) if file else from_flags(TaskFile, flags)
    return submission_of(task, file, flags)


def flags_of(arguments: Namespace) -> dict[str, object]:
    keys = (field.alias or name for name, field in TaskFile.model_fields.items())
    return {key: value for key in keys if (value := getattr(arguments, key, None)) is not None}


def submission_of(task: TaskFile, file: Path | None, flags: Mapping[str, object]) -> Submission:
    if task.detach and task.out:
        raise BadInput("--out needs the task's end, which --detach does not wait for; use `taskcell bundle`")
    if task.stored_policy and ("policy" in task.model_fields_set or task.allow or task.never_ask):
        raise BadInput("--stored-policy is the whole policy; leave out --policy, --allow and --never-ask")

    def located(key: str, path: str) -> Path:
        folder = _folder_of(file) if file and key not in flags else Path()
        return Path(os.path.realpath(folder / os.path.expanduser(os.fsdecode(path.encode()))))

    fields = task.model_dump(include=set(TaskSpec.model_fields))
    if task.image:
        fields["image"] = located_image(task.image, located("image", "."))
    if task.repo and _is_path(task.repo):
        fields["repo"] = as_text(located("repo", task.repo))
    policy = (
        read_document(Policy, located("policy", task.policy)) if isinstance(task.policy, str) else task.policy
    )
    if task.allow:
        policy = policy.allowing(task.allow)
    if task.never_ask:
        policy = policy.model_copy(update={"approvals": policy.approvals.model_copy(update={"ask": False})})
    return Submission(
        spec=from_flags(TaskSpec, fields),
        policy=policy,
        out=located("out", task.out) if task.out else None,
        detach=task.detach,
        as_json=task.as_json,
        stored_policy=task.stored_policy,
        priority=task.priority,
        idempotency_key=task.idempotency_key,
    )


def credentials_for(spec: TaskSpec, policy: Policy) -> dict[str, SecretStr]:
    """Only the variables that this task needs leave the caller's environment."""
    return logins_for(spec.image) | from_environment((*spec.credentials, *policy.credentials))


def forge_credentials(spec: TaskSpec) -> dict[str, SecretStr]:
    return from_environment(name for name in spec.credentials if name not in spec.model_keys)


def from_environment(names: Iterable[str]) -> dict[str, SecretStr]:
    return {name: SecretStr(key) for name in names if (key := os.environ.get(name, "").strip())}


def _folder_of(file: Path) -> Path:
    """A pipe, or a file read as /dev/stdin, has no folder of its own."""
    return file.parent if file.is_file() and file.parent not in (Path("/dev"), Path("/dev/fd")) else Path()


def _is_path(repo: str) -> bool:
    """A folder's name may have a colon, as a URL does."""
    return os.path.exists(repo) or not (is_url(repo) or is_upload(repo) or repo.startswith("file://"))
