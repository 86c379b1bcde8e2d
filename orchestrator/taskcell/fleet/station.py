"""What every attempt on a worker shares."""

from dataclasses import dataclass, field

from taskcell.fleet.custody import Custody
from taskcell.fleet.images.store import StoredImages
from taskcell.fleet.leases import Leases
from taskcell.fleet.sealed_runs import SealedRuns
from taskcell.fleet.sessions import Sessions
from taskcell.fleet.trust import TrustedKeys
from taskcell.fleet.uploads import Uploads
from taskcell.fleet.vault import Vault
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
