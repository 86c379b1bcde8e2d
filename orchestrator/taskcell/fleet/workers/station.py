"""What every run on a worker shares."""

from dataclasses import dataclass, field

from taskcell.fleet.access.trust import TrustedKeys
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.images.store import StoredImages
from taskcell.fleet.scheduling.leases import Leases
from taskcell.fleet.storage.sealed_runs import SealedRuns
from taskcell.fleet.storage.uploads import Uploads
from taskcell.fleet.workers.custody import Custody
from taskcell.fleet.workers.sessions import Sessions
from taskcell.run.order import Site


@dataclass(frozen=True)
class Station:
    site: Site
    sessions: Sessions
    leases: Leases
    vault: Vault
    trusted: TrustedKeys
    uploads: Uploads
    sealed_runs: SealedRuns
    images: StoredImages
    custody: Custody = field(default_factory=Custody)
