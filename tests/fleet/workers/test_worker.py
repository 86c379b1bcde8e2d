"""The worker with real runs and records. Faults are put in where a run asks its launcher for images."""

import asyncio
from pathlib import Path

import pytest
from pydantic import SecretStr

from taskcell.core.home import Home
from taskcell.core.task import TaskSpec
from taskcell.fleet.access.trust import TrustedKeys
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.images.store import StoredImages
from taskcell.fleet.monitoring.redaction import RedactingFormatter
from taskcell.fleet.records import Records
from taskcell.fleet.scheduling.leases import Leases
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.storage.objects import FolderObjects
from taskcell.fleet.storage.sealed_runs import SealedRuns
from taskcell.fleet.storage.uploads import Uploads
from taskcell.fleet.workers.sessions import Sessions
from taskcell.fleet.workers.station import Station
from taskcell.fleet.workers.worker import Worker
from taskcell.policy.document import Policy
from taskcell.proof import Signer, read_seal, verify
from taskcell.run.intake import admit
from taskcell.run.order import Site
from taskcell.vm.launcher import Launcher
from taskcell.vm.qemu import QemuDriver
from tests.support.records import HOST, SOMEONE, execute, new_task, placed
from tests.support.repos import make_repo
from tests.support.servers import eventually

KEY = "sk-made-up-0123456789"


class StalledLauncher(Launcher):
    """Holds a run before its first VM, until a test hands it an error to raise."""

    def __init__(self, home):
        super().__init__(home, QemuDriver())
        self.reached = asyncio.Event()
        self.errors = asyncio.Queue()

    async def images(self, progress):
        self.reached.set()
        raise await self.errors.get()


@pytest.fixture
def station(tmp_path, engine):
    home = Home(tmp_path, tmp_path / "cache")
    site = Site(home, Signer.load_or_create(home.keys), StalledLauncher(home))
    uploads = Uploads(engine, FolderObjects(tmp_path / "objects"), home)
    with Leases(engine, HOST, term=3, alone=True) as leases:
        vault = Vault.load_or_create(home.keys)
        yield Station(
            site,
            Sessions(engine, HOST.id),
            leases,
            vault,
            TrustedKeys(engine),
            uploads,
            SealedRuns(engine, FolderObjects(tmp_path / "objects"), home),
            StoredImages(engine, FolderObjects(tmp_path / "objects"), home),
        )


@pytest.fixture
def worker(station):
    return Worker(station, Bundles(station.site.home))


@pytest.fixture
async def task(tmp_path, engine, records, station):
    spec = TaskSpec(repo=str(make_repo(tmp_path / "repo")), prompt="fix it")
    credentials = {"DEEPSEEK_API_KEY": SecretStr(KEY)}
    ciphertext = station.vault.encrypt("task", credentials)
    base, _ = await admit(spec, Policy(), credentials, station.site.config)
    task = records.add(new_task(id="task", spec=spec, base=base, ciphertext=ciphertext))
    eventually(lambda: placed(engine))
    return task


def sealed_reason(station):
    result = Records(station.sessions.engine).find("default", "task").result
    assert verify(Path(result.bundle), station.site.signer.public_pem).ok
    [reason] = result.reasons
    return reason


async def test_an_unexpected_exception_ends_the_task_and_its_key_stays_out_of_the_log(
    station, worker, task, caplog
):
    caplog.handler.setFormatter(RedactingFormatter())
    station.site.launcher.errors.put_nowait(RuntimeError(f"bad header {KEY}"))
    await worker.carry_out(task.run)
    assert sealed_reason(station).code == "host_lost"
    assert "bad header [DEEPSEEK_API_KEY]" in caplog.text
    assert KEY not in caplog.text


async def test_a_task_ends_even_if_no_bundle_can_be_written(tmp_path, records, worker, task):
    (tmp_path / "bundles").write_text("a file, where a folder belongs")
    await worker.carry_out(task.run)
    [reason] = records.find("default", task.id).result.reasons
    assert "could not be sealed" in reason.message


async def test_a_task_whose_credentials_are_unreadable_ends_and_says_so(engine, station, worker, task):
    execute(engine, "UPDATE credentials SET ciphertext = zeroblob(64)")
    await worker.carry_out(task.run)
    assert "credentials" in sealed_reason(station).message


async def test_a_run_that_the_queue_takes_away_is_sealed_before_its_step_ends(station, worker, task):
    step = asyncio.create_task(worker.carry_out(task.run))
    await station.site.launcher.reached.wait()
    step.cancel()
    with pytest.raises(asyncio.CancelledError):
        await step
    assert sealed_reason(station).code == "host_lost"


async def test_a_run_stops_and_records_nothing_when_its_session_is_revoked(engine, station, worker, task):
    step = asyncio.create_task(worker.carry_out(task.run))
    await station.site.launcher.reached.wait()
    execute(engine, "DELETE FROM session")
    await step
    assert read_seal(station.site.home.bundle(task.run)).reasons[0].code == "host_lost"
    assert Records(engine).find("default", task.id).result is None


async def test_a_cancellation_that_was_only_recorded_still_holds(records, station, worker, task):
    records.note_cancel(task.id, SOMEONE)
    await worker.carry_out(task.run)
    assert sealed_reason(station).code == "cancelled"


async def test_a_run_handed_over_many_times_runs_once_and_is_followed_from_the_queue(station, worker, task):
    async def follow():
        return [entry async for batch in worker.entries(task.run, 0, follow=True) for entry in batch]

    follower = asyncio.create_task(follow())
    steps = asyncio.gather(worker.carry_out(task.run), worker.carry_out(task.run))
    await station.site.launcher.reached.wait()
    await worker.cancel(task.run, SOMEONE)
    await steps
    await worker.carry_out(task.run)
    types = [entry.type for entry in await follower]
    assert (types[0], types[-1], types.count("run.started")) == ("run.started", "run.ended", 1)
    assert sealed_reason(station).code == "cancelled"
