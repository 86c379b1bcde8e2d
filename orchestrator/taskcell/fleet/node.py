"""What the API stands on, put together alike for one machine and for a fleet."""

from dataclasses import dataclass

from sqlalchemy import Engine

from taskcell.core.home import Home
from taskcell.fleet.acceptances import Acceptances
from taskcell.fleet.bundles import Bundles
from taskcell.fleet.collector import Collector
from taskcell.fleet.control import Control
from taskcell.fleet.hosts import Hosts
from taskcell.fleet.objects import Objects
from taskcell.fleet.oversight import Oversight
from taskcell.fleet.queue import Sender
from taskcell.fleet.records import Records
from taskcell.fleet.sandboxes import Sandboxes
from taskcell.fleet.submissions import Submissions
from taskcell.fleet.tasks import Tasks
from taskcell.fleet.tokens import Tokens
from taskcell.fleet.trust import TrustedKeys
from taskcell.fleet.vault import Vault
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
