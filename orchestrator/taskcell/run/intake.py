"""Refuses a task that cannot work before it is queued, and pins its base."""

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from pydantic import SecretStr

from taskcell.core.errors import BadInput
from taskcell.core.task import Base, TaskSpec
from taskcell.delivery.git import GitError
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.repository import Repository, pin
from taskcell.policy.document import Policy
from taskcell.policy.operator import OperatorConfig
from taskcell.run.reprove import pin_branch


async def admit(
    spec: TaskSpec,
    policy: Policy,
    credentials: Mapping[str, SecretStr],
    config: OperatorConfig,
    environment: Mapping[str, str] = os.environ,
    scratch: Path | None = None,
    upload: Repository | None = None,
    mirrors: Mirrors | None = None,
) -> tuple[Base, Policy]:
    """The pinned base, and the policy as the operator's ceiling completes it.

    `upload` is the repository, if the task names an upload.
    """

    async def choose(repository: Repository) -> Base:
        repository = upload or repository
        if spec.reprove:
            return await pin_branch(repository, spec, scratch or Path(tempfile.gettempdir()), mirrors)
        return await repository.pin(spec.ref)

    policy = config.admit(policy, spec)
    try:
        base = await pin(spec, credentials, environment, choose, mirrors=mirrors)
    except GitError as error:
        raise BadInput(f"Git cannot read {spec.repo}: {error}. Check it with `git fsck`.") from None
    if base.target is None and not spec.reprove and (spec.draft or spec.target):
        unused = "--draft and --target do nothing here, because this task opens no pull request."
        base = base.model_copy(update={"notices": (*base.notices, unused)})
    for variable in spec.model_keys:
        if spec.needs_key or variable in credentials:
            _check_key(variable, credentials.get(variable), spec)
    for variable in policy.credentials:
        _check_secret(variable, credentials.get(variable))
    return base, policy


def _check_secret(variable: str, secret: SecretStr | None) -> None:
    if secret is None or not secret.get_secret_value():
        raise BadInput(
            f"The policy names the secret {variable}, which is not set. Export it, or remove it. "
            "For a stored policy, have an admin store it with `taskcell secret set`."
        )
    if not re.fullmatch(r"[ -~]+", secret.get_secret_value()):
        raise BadInput(f"{variable} cannot be sent in an HTTP header. A secret must be one line of ASCII.")


def _check_key(variable: str, key: SecretStr | None, spec: TaskSpec) -> None:
    if key is None or not key.get_secret_value().strip():
        raise BadInput(
            f"{variable} is not set, and {spec.model} needs it. Export it, or choose another provider "
            "with --model. A --command needs no key, unless it is given --model or --model-url."
        )
    if not re.fullmatch(r"[!-~]+", key.get_secret_value().strip()):
        raise BadInput(f"{variable} holds a space or a character that no key has. Copy the key again.")
