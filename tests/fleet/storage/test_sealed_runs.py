import pytest

from taskcell.core.home import Home
from taskcell.fleet.database import OUTAGES
from taskcell.fleet.storage.objects import FolderObjects
from taskcell.fleet.storage.sealed_runs import SealedRuns
from tests.support.records import execute, new_task


async def test_a_node_with_no_usable_disk_has_an_outage_and_does_not_blame_the_bundle(
    engine, records, tmp_path
):
    run = records.add(new_task()).run
    execute(engine, "UPDATE run SET sealed_by = 'other'")
    execute(engine, f"INSERT INTO archive (run, host, key, size) VALUES ('{run}', 'other', 'bundles/one', 1)")
    (tmp_path / "home").write_text("not a folder")
    sealed_runs = SealedRuns(engine, FolderObjects(tmp_path / "objects"), Home(tmp_path / "home", tmp_path))
    with pytest.raises(OUTAGES, match="check its disk"):
        async with sealed_runs.staged("default", run):
            pass
