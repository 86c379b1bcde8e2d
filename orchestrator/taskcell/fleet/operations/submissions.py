"""Takes a task in: clears it, fills in stored secrets, pins its base, and hands it to `Tasks`."""

import asyncio
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import SecretStr
from sqlalchemy import Engine

from taskcell.core.errors import Conflict
from taskcell.core.home import Home
from taskcell.core.ids import new_id
from taskcell.core.remote import Remote, is_upload, is_url
from taskcell.core.task import SANDBOX_SECONDS, TaskSpec
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.repository import open_repository
from taskcell.fleet.access.callers import Caller
from taskcell.fleet.access.clearance import clear_submission, lacking
from taskcell.fleet.access.lending import Lent, lend
from taskcell.fleet.access.policies import StoredPolicies
from taskcell.fleet.access.projects import Projects
from taskcell.fleet.access.secrets import Secrets
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.batching import Batches, Shared
from taskcell.fleet.environment import environment_with, packed
from taskcell.fleet.images.names import ImageNames
from taskcell.fleet.images.pins import ImagePins
from taskcell.fleet.operations.follow_ups import FollowUps
from taskcell.fleet.operations.tasks import Tasks
from taskcell.fleet.records import NewTask, Records
from taskcell.fleet.storage.objects import Objects
from taskcell.fleet.storage.sealed_runs import SealedRuns
from taskcell.fleet.storage.upload_pins import UploadPins
from taskcell.fleet.storage.uploads import Uploads
from taskcell.fleet.views import TaskView
from taskcell.policy.document import Policy
from taskcell.policy.operator import load_config
from taskcell.run.intake import admit
from taskcell.run.project.merging import with_project


class Submissions:
    def __init__(self, home: Home, engine: Engine, objects: Objects, vault: Vault, tasks: Tasks) -> None:
        self._home = home
        self._vault = vault
        self._tasks = tasks
        self._records = Records(engine)
        self._image_names = ImageNames(engine)
        self._policies = StoredPolicies(engine)
        self._secrets = Secrets(engine, vault)
        self._follow_ups = FollowUps(engine, SealedRuns(engine, objects, home))
        self._images = ImagePins(engine, objects, self._secrets, home)
        self._uploads = UploadPins(Uploads(engine, objects, home))
        self._projects = Shared(Projects(engine).get)
        self._submitted = Batches(self._find_submitted)

    async def submit(
        self,
        caller: Caller,
        spec: TaskSpec,
        policy: Policy | str,
        credentials: Mapping[str, SecretStr],
        idempotency_key: str | None = None,
        settings: Mapping[str, str] | None = None,
        priority: int = 0,
    ) -> TaskView:
        new = await self.admit(caller, spec, policy, credentials, idempotency_key, settings, priority)
        if isinstance(new, TaskView):
            return new
        view = await self._tasks.add(new)
        if view.id != new.id:  # another node took the same key meanwhile
            await asyncio.to_thread(self._require_same, view, caller, spec, new.request)
        return view

    async def admit(
        self,
        caller: Caller,
        spec: TaskSpec,
        policy: Policy | str,
        credentials: Mapping[str, SecretStr],
        idempotency_key: str | None = None,
        settings: Mapping[str, str] | None = None,
        priority: int = 0,
    ) -> NewTask | TaskView:
        """The task to record, or the earlier one that this repeats.

        `policy` may be a stored one's name. Only the credentials that the task uses are kept.
        Without `settings`, the worker's own apply.
        """
        credentials, settings = caller.completing(credentials, settings)
        task, config, request = new_id(), load_config(self._home), _digest(spec, policy)
        if spec.sandbox and spec.timeout == SANDBOX_SECONDS and (most := config.ceiling.limits.time):
            spec = spec.model_copy(update={"timeout": min(spec.timeout, most)})  # a default bends to it
        if idempotency_key and (earlier := await self._submitted.ask(caller.project, idempotency_key)):
            await asyncio.to_thread(self._require_same, earlier, caller, spec, request)
            return earlier

        own_policy = policy if isinstance(policy, Policy) else None
        bounds = None if caller.is_admin else await self._projects.get(caller.project)
        clear_submission(bounds, spec, own_policy, settings)
        if isinstance(policy, str):
            policy = (await asyncio.to_thread(self._policies.get, caller.project, policy)).policy
        used = {*spec.credentials, *policy.credentials}
        vetted = caller.is_admin or own_policy is None
        lent = await self._borrow(caller.project, lacking(used, credentials), spec, policy, vetted=vetted)
        wanted = {name: value for name, value in credentials.items() if name in used} | lent.credentials

        environment, scratch = environment_with(settings), self._home.workbench(task).parent
        async with self._uploads.opened(caller.project, spec.repo) as upload:
            with lent.explaining():
                mirrors = Mirrors(self._home, caller.project)
                base, policy = await admit(
                    spec, policy, wanted, config, environment, scratch, upload, mirrors
                )
                repository = upload or open_repository(base, wanted, environment)
                base = await self._follow_ups.pin(caller, spec, base, repository)
                spec, policy, base = await with_project(
                    spec, policy, base, repository, mirrors, config, stored_policy=own_policy is None
                )
        clear_submission(bounds, spec, own_policy, settings)  # as merged
        if is_url(base.repository):
            base = base.model_copy(update={"within": tuple(bounds.settings.repositories) if bounds else None})

        base, login = await self._images.pin(caller, spec.image, base, credentials, settings)
        if spec.build:
            await asyncio.to_thread(self._image_names.reserve, caller, spec.build.name, task)
        ciphertext = self._vault.encrypt(task, packed(login | wanted, settings))
        return NewTask(
            task,
            caller.project,
            caller.principal,
            spec,
            policy,
            base,
            ciphertext,
            idempotency_key,
            priority,
            loans=lent.to_guests,
            request=request,
        )

    async def _borrow(
        self, project: str, names: list[str], spec: TaskSpec, policy: Policy, *, vetted: bool
    ) -> Lent:
        if not names or not (stored := await asyncio.to_thread(self._secrets.open, project, names)):
            return Lent()
        return lend(stored, spec, policy, await _forge_of(spec), vetted=vetted)

    def _find_submitted(self, project: str, keys: Sequence[str]) -> list[TaskView | None]:
        return list(map(self._records.find_submitted(project, keys).get, keys))

    def _require_same(self, earlier: TaskView, caller: Caller, spec: TaskSpec, request: str | None) -> None:
        stored = self._records.request(earlier.id)  # a task that has none was stored as it was submitted
        if earlier.principal != caller.principal or (stored != request if stored else earlier.spec != spec):
            raise Conflict(f"that Idempotency-Key belongs to task {earlier.id}, which differs; use a new key")


def _digest(spec: TaskSpec, policy: Policy | str) -> str:
    """Of the request as it came, since admission adds to both. Defaults are left out: releases add some."""
    parts = [
        part if isinstance(part, str) else part.model_dump(mode="json", exclude_defaults=True)
        for part in (spec, policy)
    ]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


async def _forge_of(spec: TaskSpec) -> Remote | None:
    """Where a forge's token would go, found without sending one."""
    if spec.repo is None or is_upload(spec.repo):
        return None
    if is_url(spec.repo):
        return Remote.parse(spec.repo)
    path = Path(spec.repo.removeprefix("file://"))
    if spec.deliver != "pr" or spec.report or not path.is_absolute():
        return None
    return await LocalRepository(path).origin() if path.is_dir() else None
