"""What the API stands on, put together alike for one machine and for a fleet."""

from dataclasses import dataclass

from sqlalchemy import Engine

from taskcell.core.home import Home
from taskcell.fleet.access.tokens import Tokens
from taskcell.fleet.access.trust import TrustedKeys
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.control import Control
from taskcell.fleet.operations.acceptances import Acceptances
from taskcell.fleet.operations.oversight import Oversight
from taskcell.fleet.operations.sandboxes import Sandboxes
from taskcell.fleet.operations.submissions import Submissions
from taskcell.fleet.operations.tasks import Tasks
from taskcell.fleet.records import Records
from taskcell.fleet.scheduling.hosts import Hosts
from taskcell.fleet.scheduling.queue import Sender
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.storage.collector import Collector
from taskcell.fleet.storage.objects import Objects
from taskcell.proof.keyring import Keyring


@dataclass(frozen=True)
class Node:
    home: Home
    engine: Engine
    objects: Objects
    vault: Vault
    keys: Keyring
    trusted: TrustedKeys
    bundles: Bundles
    tasks: Tasks
    submissions: Submissions
    sandboxes: Sandboxes
    oversight: Oversight
    acceptances: Acceptances
    tokens: Tokens
    hosts: Hosts
    collector: Collector


def assemble(
    name: str,
    home: Home,
    engine: Engine,
    objects: Objects,
    vault: Vault,
    sender: Sender,
    control: Control,
    bundles: Bundles,
    tasks: Tasks,
) -> Node:
    """`name` is the node's in the set of trusted keys."""
    records, keys, trusted = Records(engine), Keyring(home.keys), TrustedKeys(engine)
    return Node(
        home=home,
        engine=engine,
        objects=objects,
        vault=vault,
        keys=keys,
        trusted=trusted,
        bundles=bundles,
        tasks=tasks,
        submissions=Submissions(home, engine, objects, vault, tasks),
        sandboxes=Sandboxes(records, control),
        oversight=Oversight(records, tasks, control),
        acceptances=Acceptances(name, keys, trusted, records, bundles),
        tokens=Tokens(engine),
        hosts=Hosts(engine, sender),
        collector=Collector(home, engine, objects, sender, bundles),
    )
