"""What a node of a fleet does first, whichever kind it is."""

import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from sqlalchemy import Engine

from taskcell.core.errors import BadInput
from taskcell.core.home import Home
from taskcell.core.text import one_line
from taskcell.fleet.access.trust import require_same_key
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.database import migrate, postgres_engine
from taskcell.fleet.monitoring.redaction import hide_for_good
from taskcell.fleet.nodes.settings import FleetKey, FleetSettings, load_settings
from taskcell.fleet.scheduling.queue import Sender, migrate_queue
from taskcell.fleet.storage.objects import BucketObjects
from taskcell.proof.files import write_durably

NAME = r"[a-z0-9](?:[a-z0-9-]{0,48}[a-z0-9])?"


@dataclass(frozen=True)
class Member:
    settings: FleetSettings
    key: FleetKey
    engine: Engine
    objects: BucketObjects
    vault: Vault
    sender: Sender


@contextmanager
def joined(home: Home, settings: FleetSettings | None = None) -> Iterator[Member]:
    """Blocks. Raises `TaskcellError` if the database or the bucket cannot be used."""
    settings, key = settings or load_settings(home), FleetKey.load(home)
    engine, objects = engine_of(settings), BucketObjects(settings.bucket)
    try:
        if engine.url.password:
            hide_for_good("database password", engine.url.password)
        migrate(engine)
        migrate_queue(engine)
        require_same_key(engine, key.derive("fingerprint"))
        objects.has("ready")
        with closing(Sender(engine)) as sender:
            yield Member(settings, key, engine, objects, Vault(key.derive("vault")), sender)
    finally:
        engine.dispose()


def engine_of(settings: FleetSettings) -> Engine:
    return postgres_engine(settings.database, patience=settings.lease / 3)


def node_name(chosen: str | None = None) -> str:
    """The machine's name, unless one is chosen."""
    if chosen is None:
        return name_for(socket.gethostname())
    if not re.fullmatch(NAME, chosen):
        raise BadInput(f"{one_line(chosen, 60)!r} cannot name a host; use up to 50 of a-z, 0-9 and hyphens")
    return chosen


def name_for(hostname: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", hostname.lower().partition(".")[0])[:50].strip("-") or "host"


def node_id(home: Home, name: str) -> str:
    """Made once for a home, so that a new machine with an old one's name is never taken for it."""
    path = home.root / "node-id"
    with suppress(FileExistsError):
        write_durably(path, f"{name}-{secrets.token_hex(3)}\n".encode(), replace=False)
    return path.read_text().strip()
