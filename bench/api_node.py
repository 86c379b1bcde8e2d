"""A fleet of one real API node and no worker, and a member's way into it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from taskcell_api.wire import ProjectSettings
from tests.support.buckets import Minio
from tests.support.fleets import Fleet, running_fleet
from tests.support.postgres import running_postgres
from tests.support.programs import conda_program

# The defaults, 100 requests a second and 1,000 queued tasks, would be all that was measured.
ROOMY = ProjectSettings(max_rate=1_000_000, max_queued=1_000_000)


@contextmanager
def api_node(folder: Path) -> Iterator[tuple[Fleet, str]]:
    """With a token that is no admin's, so that every check of the project applies."""
    try:
        conda_program("postgres"), conda_program("minio")
    except (pytest.skip.Exception, pytest.fail.Exception) as missing:
        raise RuntimeError(
            f"{missing}. https://mamba.readthedocs.io says how to install micromamba."
        ) from None
    with ExitStack() as stack:
        postgres = stack.enter_context(running_postgres(folder / "postgres"))
        minio = Minio(folder)
        minio.start()
        stack.callback(minio.stop)
        fleet = stack.enter_context(running_fleet(folder, postgres, minio, "vm", apis=1, workers=0))
        admin = fleet.client()
        admin.projects.set("default", ROOMY)
        yield fleet, admin.create_token("member", "machine", scopes=("submit", "read")).token
