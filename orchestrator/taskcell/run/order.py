"""What a worker hands to a run."""

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import SecretStr

from taskcell.core.events.lifecycle import RunStarted
from taskcell.core.home import Home
from taskcell.core.principal import Principal
from taskcell.core.task import Base, TaskSpec
from taskcell.delivery.repository import Repository, open_repository
from taskcell.policy.document import Policy
from taskcell.policy.operator import OperatorConfig
from taskcell.proof import Signer
from taskcell.run.attempts.entrant import Entrant
from taskcell.run.images.store import ImageStore
from taskcell.run.sealed import SealedRun
from taskcell.vm.launcher import Launcher


@dataclass(frozen=True)
class Site:
    """What all the runs on one host share."""

    home: Home
    signer: Signer
    launcher: Launcher
    config: OperatorConfig = field(default_factory=OperatorConfig)


@dataclass(frozen=True)
class Order:
    task: str
    run: str
    project: str
    principal: Principal
    spec: TaskSpec
    policy: Policy
    base: Base
    credentials: Mapping[str, SecretStr]
    claim_delivery: Callable[[], Awaitable[bool]]  # true for at most one run of a task
    # The submitter's proxy, CA and index settings. A proxy's URL may hold a login.
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)
    slot: int | None = None  # which of the task's --attempts it is
    entrants: tuple[Entrant, ...] = ()  # the attempts that it decides among
    parent: SealedRun | None = None  # the run that it resumes, forks or replays
    image_store: ImageStore | None = None
    upload: Path | None = None  # where an uploaded repository lies while the run lasts

    @property
    def repository(self) -> Repository:
        return open_repository(self.base, self.credentials, self.environment, self.upload)

    @property
    def branch(self) -> str:
        return self.base.branch_for(self.task)

    @property
    def origin(self) -> str:
        """The name of this run's log, in its checkpoints."""
        return f"taskcell/{self.run}"

    def started(self, site: Site) -> RunStarted:
        """The log's first entry."""
        return RunStarted(
            task=self.task,
            run=self.run,
            project=self.project,
            principal=self.principal,
            spec=self.spec,
            base=self.base,
            policy=self.policy.model_dump(mode="json"),
            isolation=site.launcher.driver.isolation,
        )
