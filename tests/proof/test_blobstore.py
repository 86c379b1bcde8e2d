"""Small blobs are durable by way of a spool. A crash is a copy of the folder, less what was never synced."""

import asyncio
import errno
import os
import shutil
import threading
from hashlib import sha256

import pytest

from taskcell.core.errors import LogUnavailable
from taskcell.proof import Log, blobstore, read_blob
from taskcell.proof.blobstore import MAX_SPOOLED, SPOOL, BlobStore
from tests.support.bundles import ORIGIN, SIGNER, Anything

CONTENTS = [b"", b"one", b"two" * 1000]


@pytest.fixture
async def log(tmp_path):
    log = await Log.create(tmp_path / "run", ORIGIN, SIGNER)
    yield log
    await log.close()


@pytest.fixture
def synced(monkeypatch):
    names = []
    monkeypatch.setattr(os, "fsync", lambda fd: names.append(os.path.basename(os.readlink(f"/dev/fd/{fd}"))))
    return names


async def put_all(log):
    digests = [await log.put_blob(content) for content in CONTENTS]
    await log.append(Anything(value=digests))
    return digests


def named(content):
    return {sha256(content).hexdigest(): content}


def broken_disk(*_):
    raise OSError(errno.EIO, os.strerror(errno.EIO))


async def test_an_entry_and_all_its_blobs_take_two_syncs_and_the_files_are_synced_by_the_end(log, synced):
    digests = await put_all(log)
    assert synced == [SPOOL, "log.jsonl"]
    assert [read_blob(log.folder, digest) for digest in digests] == CONTENTS
    await log.close()
    assert synced[2:] == [*digests, "blobs"]
    assert not (log.folder / SPOOL).exists()


@pytest.mark.parametrize("torn", [b"", b"\1" * 20, b"\0" * 100, b"\xff" * 100])
async def test_blobs_that_a_crash_lost_or_garbled_are_made_again(log, tmp_path, torn):
    digests = await put_all(log)
    crashed = shutil.copytree(log.folder, tmp_path / "crashed")
    (crashed / "blobs" / digests[1]).unlink()
    (crashed / "blobs" / digests[2]).write_bytes(bytes(3000))
    with (crashed / SPOOL).open("ab") as spool:
        spool.write(torn)
    await (await Log.reopen(crashed, ORIGIN, SIGNER)).close()
    assert [read_blob(crashed, digest) for digest in digests] == CONTENTS
    assert sorted(os.listdir(crashed / "blobs")) == sorted(digests)


async def test_a_running_log_empties_its_spool_once_the_files_are_synced(log, synced, monkeypatch):
    monkeypatch.setattr("taskcell.proof.log.CHECKPOINT_DELAY", 0)
    digests = await put_all(log)
    async with asyncio.timeout(60):
        while (log.folder / SPOOL).stat().st_size:
            await asyncio.sleep(0.01)
    assert {*digests, "blobs"} <= set(synced)


def test_a_blob_that_arrives_during_a_flush_stays_in_the_spool(tmp_path, monkeypatch):
    store = BlobStore(tmp_path)
    store.store_small(named(b"early"))
    with monkeypatch.context() as patch:
        patch.setattr(blobstore, "sync_path", lambda path: store.store_small(named(b"late")))
        store.flush()
    assert b"late" in (tmp_path / SPOOL).read_bytes()
    store.close()


def test_a_full_spool_is_passed_by(tmp_path, synced, monkeypatch):
    monkeypatch.setattr(blobstore, "_MAX_SPOOL", 10)
    store = BlobStore(tmp_path)
    for content in (b"first", b"second"):
        store.store_small(named(content))
    assert b"second" not in (tmp_path / SPOOL).read_bytes()
    assert (len(synced), synced[-1]) == (3, "blobs")
    store.close()


async def test_a_failed_flush_fails_the_log_and_closing_writes_the_files_anew(log, monkeypatch):
    monkeypatch.setattr("taskcell.proof.log.CHECKPOINT_DELAY", 0)
    monkeypatch.setattr(blobstore, "sync_path", broken_disk)
    digests = await put_all(log)
    await log.wait_beyond(1)
    assert "Input/output error" in log.failure
    (log.folder / "blobs" / digests[1]).write_bytes(b"lost")
    await log.close()
    assert read_blob(log.folder, digests[1]) == CONTENTS[1]


async def test_a_log_that_cannot_sync_its_blobs_on_closing_says_so_and_can_be_reopened(tmp_path, monkeypatch):
    log = await Log.create(tmp_path, ORIGIN, SIGNER)
    digests = await put_all(log)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", broken_disk)
        with pytest.raises(LogUnavailable, match="Input/output error"):
            await log.close()
    (tmp_path / "blobs" / digests[1]).unlink()
    await (await Log.reopen(tmp_path, ORIGIN, SIGNER)).close()
    assert read_blob(tmp_path, digests[1]) == CONTENTS[1]


async def test_writers_of_blobs_wait_when_too_much_is_queued(log, monkeypatch):
    monkeypatch.setattr("taskcell.proof.log._MAX_WAITING", 10)
    digests = [await log.put_blob(b"%20d" % number) for number in range(4)]
    assert set(digests[:2]) <= set(os.listdir(log.folder / "blobs"))


async def test_closing_waits_for_a_large_blob_whose_writer_was_cancelled(log, monkeypatch):
    began, resume, write = threading.Event(), threading.Event(), blobstore.write_durably
    monkeypatch.setattr(blobstore, "write_durably", lambda *a: (began.set(), resume.wait(60), write(*a)))
    writer = asyncio.create_task(log.put_blob(content := bytes(MAX_SPOOLED + 1)))
    assert await asyncio.to_thread(began.wait, 60)
    writer.cancel()
    asyncio.get_running_loop().call_later(0.1, resume.set)
    await log.close()
    assert os.listdir(log.folder / "blobs") == list(named(content))
