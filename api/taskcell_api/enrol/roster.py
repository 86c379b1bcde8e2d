"""What this node knows of its fleet: the files that a new node needs, and which hosts are alive."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from sqlalchemy import Connection, Engine, func, select
from sqlalchemy.exc import DBAPIError
from sqlmodel import col

from taskcell.core.errors import TaskcellError
from taskcell.core.home import Home
from taskcell.core.text import one_line
from taskcell.fleet.database import now, postgres_engine
from taskcell.fleet.nodes.settings import KEY_FILE, FleetKey, load_settings
from taskcell.fleet.tables.runs import HostRow
from taskcell.policy.operator import load_config


@dataclass(frozen=True)
class Roster:
    files: Mapping[str, bytes] = field(repr=False)
    _engine: Engine

    @property
    def key(self) -> str:
        return self.files[KEY_FILE].decode().strip()

    @property
    def secrets(self) -> tuple[str, ...]:
        return self.key, self._engine.url.password or ""

    def lease(self, name: str) -> float:
        """When the named host's lease ends, by the database's clock. 0 if it never had one."""
        with self._connect() as db:
            return db.scalar(select(func.max(HostRow.lease_expires)).where(col(HostRow.name) == name)) or 0

    def is_alive(self, name: str) -> bool:
        lease = self.lease(name)
        with self._connect() as db:
            return lease > now(db)

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as db:
                yield db
        except DBAPIError as error:
            raise TaskcellError(
                f"Cannot read the fleet's records from here: {one_line(str(error.orig), 300)}\n"
                "Check that the database runs, that `taskcell fleet init` has been run, and PGPASSWORD."
            ) from None


@contextmanager
def open_roster(home: Home) -> Iterator[Roster]:
    """Refuses files that the new worker would refuse, and a database that cannot be read."""
    settings = load_settings(home)
    FleetKey.load(home)
    load_config(home)
    paths = (home.fleet_settings, home.keys / KEY_FILE, home.root / "config.yaml")
    engine = postgres_engine(settings.database)
    try:
        fleet = Roster({path.name: path.read_bytes() for path in paths if path.exists()}, engine)
        fleet.lease("")
        yield fleet
    finally:
        engine.dispose()
