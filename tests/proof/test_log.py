import asyncio
import errno
import json
import os
import threading
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskcell.core.errors import Conflict, LogUnavailable, NotFound
from taskcell.core.events.lifecycle import Notice
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.result import Outcome
from taskcell.proof import (
    BundleWriter,
    Checkpoint,
    Log,
    Seal,
    Verdict,
    read_blob,
    read_entries,
    read_seal,
    read_verdict,
    verify,
)
from taskcell.proof.blobstore import MAX_SPOOLED
from taskcell.proof.encoding import encode_json
from taskcell.proof.layout import MAX_DATA, MAX_LINE
from tests.support.bundles import BASE, ISOLATION, ORIGIN, SIGNER, Anything, Forger

LOST = {"outcome": Outcome.NEEDS_REVIEW, "reasons": (Reason(code=ReasonCode.HOST_LOST, message="lost"),)}
LARGE = bytes(MAX_SPOOLED + 1)
VERDICT = Verdict(task="t", run="t-1", project="p", repository="/r", base=BASE, isolation=ISOLATION, **LOST)


@pytest.fixture
async def log(tmp_path):
    log = await Log.create(tmp_path, ORIGIN, SIGNER)
    yield log
    await log.close()


def values(folder, *args):
    return [entry.data["value"] for entry in read_entries(folder, *args)]


async def fill(log, count):
    return await asyncio.gather(*(log.append(Anything(value=number)) for number in range(count)))


def full_disk(descriptor):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


async def test_writers_share_one_sync_and_return_only_after_it(log, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((log.size, len(values(log.folder)))))
    assert await fill(log, 200) == values(log.folder) == list(range(200))
    assert synced == [(0, 200)]


async def test_a_line_has_the_five_fields_of_the_format(log):
    await log.append(Notice(message="two\nlines"))
    line = json.loads((log.folder / "log.jsonl").read_bytes())
    assert line.pop("time").endswith("Z")
    assert line == {"seq": 0, "source": "host", "type": "run.notice", "data": {"message": "two\nlines"}}


async def test_cancelled_appends_leave_no_gap(log):
    for turns in range(20):
        task = asyncio.create_task(log.append(Anything(value=turns)))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
    last = await log.append(Anything(value="last"))
    assert [entry.seq for entry in read_entries(log.folder)] == list(range(last + 1))
    assert (await log.checkpoint()).note == Forger(log.folder).checkpoint()


async def name_blob(log, content=b"small"):
    await log.append(Anything(value=(digest := await log.put_blob(content))))
    return digest


@pytest.mark.parametrize(
    "write", [lambda log: log.append(Anything(value=9)), name_blob, lambda log: log.put_blob(LARGE)]
)
async def test_a_failed_log_stays_failed_and_is_sealed_as_incomplete(log, monkeypatch, write):
    await fill(log, 2)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        failures = await asyncio.gather(write(log), write(log), return_exceptions=True)
    assert [type(failure) for failure in failures] == [LogUnavailable] * 2
    with pytest.raises(LogUnavailable, match="No space left"):
        await log.append(Anything(value="the disk is well again"))
    await log.wait_beyond(2)
    writer = BundleWriter(log.folder, log, SIGNER)
    await writer.sign_verdict(VERDICT)
    await writer.seal(Seal(**LOST))
    result = verify(log.folder, SIGNER.public_pem)
    assert (result.trusted, result.entries, result.seal.complete) == (True, 2, False)


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ("a\ud800b", "a\ufffdb"),
        ({"\udfff": 1}, {"\ufffd": 1}),
        ([float("nan"), float("-inf"), 1.5], [None, None, 1.5]),
        ([10**5000, 2**62], [None, 2**62]),
        ('\x00\r\n\u2028"}', '\x00\r\n\u2028"}'),
        ({"$blob": "0" * 64}, {"$blob": "0" * 64}),
    ],
    ids=["surrogate", "surrogate key", "nan", "huge number", "controls", "spill marker"],
)
async def test_hostile_values_are_stored_as_plain_json(log, value, stored):
    await log.append(Anything(value=value))
    assert values(log.folder) == [stored]


@pytest.mark.parametrize("depth", [100, 250, 5000])
async def test_deep_nesting_is_cut(log, depth):
    await log.append(Anything.model_construct(value=reduce(lambda inner, _: [inner], range(depth), [])))
    assert json.dumps(values(log.folder)[0]) == "[" * 63 + '"[nested too deeply]"' + "]" * 63


texts = st.text(st.characters() | st.characters(categories=["Cs"]))


@given(
    st.recursive(
        st.none() | st.integers() | st.floats() | texts, lambda v: st.lists(v) | st.dictionaries(texts, v)
    )
)
def test_any_value_becomes_one_line_of_strict_json(value):
    line = encode_json(Anything.model_construct(value=value))
    assert b"\n" not in line
    assert json.loads(line.decode(), parse_constant=pytest.fail).keys() == {"value"}


async def test_a_large_entry_moves_to_a_blob_and_a_huge_one_is_refused_alone(log):
    with pytest.raises(LogUnavailable, match="limit of 8MiB"):
        await log.append(Anything(value="x" * MAX_DATA))
    await log.append(Anything(value="x" * MAX_LINE))
    assert (log.folder / "log.jsonl").stat().st_size < 300
    assert values(log.folder) == ["x" * MAX_LINE]


@pytest.mark.parametrize("content", [b"small", LARGE], ids=["small", "large"])
async def test_equal_blobs_are_stored_once_and_only_digests_name_them(log, content):
    (digest,) = set(await asyncio.gather(*(name_blob(log, content) for _ in range(5))))
    assert os.listdir(log.folder / "blobs") == [digest]
    assert read_blob(log.folder, digest) == content
    with pytest.raises(NotFound):
        read_blob(log.folder, "../log.jsonl")


async def test_reading_starts_at_any_entry_and_stops_before_a_torn_one(log):
    await fill(log, 40)
    with (log.folder / "log.jsonl").open("ab") as file:
        file.write(b'{"seq":40,"time":"x","source":"host","type":"t","da')
    for start in range(43):
        assert values(log.folder, start) == list(range(start, 40))
    assert values(log.folder, 7, 9) == [7, 8]
    assert values(log.folder / "no such run") == []


async def test_followers_wake_for_an_entry_and_for_the_end(log):
    first, second = (asyncio.create_task(log.wait_beyond(size)) for size in (0, 1))
    await fill(log, 1)
    await first
    assert not second.done()
    await log.close()
    await second
    with pytest.raises(LogUnavailable, match="closed"):
        await fill(log, 1)


@pytest.mark.parametrize(("tail", "kept"), [(b'{"seq":3,"ti', False), (b"\0\0\0\n{}\n", True)])
async def test_reopening_goes_on_from_the_last_whole_entry(log, tail, kept):
    await fill(log, 3)
    await log.close()
    Forger(log.folder).edit_log(lambda lines: [*lines, tail])
    (log.folder / "blobs" / ".unfinished-1").touch()
    again = await Log.reopen(log.folder, ORIGIN, SIGNER)
    assert await again.append(Anything(value=3)) == 3
    writer = BundleWriter(log.folder, again, SIGNER)
    await writer.sign_verdict(VERDICT)
    await writer.seal(Seal(**LOST, complete=False))
    assert verify(log.folder, SIGNER.public_pem).entries == 4
    assert (log.folder / "log.damaged").exists() == kept


async def test_a_log_that_contradicts_its_verdict_is_never_signed_again(log):
    await fill(log, 3)
    await BundleWriter(log.folder, log, SIGNER).sign_verdict(VERDICT)
    await log.close()
    await (await Log.reopen(log.folder, ORIGIN, SIGNER)).close()
    Forger(log.folder).edit_log(lambda lines: lines[:2])
    with pytest.raises(LogUnavailable, match="no longer matches a checkpoint"):
        await Log.reopen(log.folder, ORIGIN, SIGNER)


async def test_a_log_has_one_writer_one_verdict_and_one_seal(log):
    folder, writer = log.folder, BundleWriter(log.folder, log, SIGNER)
    assert (read_verdict(folder), read_seal(folder)) == (None, None)
    with pytest.raises(Conflict, match="still being written"):
        await Log.reopen(folder, ORIGIN, SIGNER)
    await writer.sign_verdict(VERDICT)
    with pytest.raises(Conflict, match="already signed"):
        await writer.sign_verdict(VERDICT)
    await writer.seal(Seal(**LOST))
    assert (read_verdict(folder), read_seal(folder)) == (VERDICT, Seal(**LOST))
    with pytest.raises(Conflict, match="is sealed"):
        await writer.add("pr.md", b"late")
    with pytest.raises(Conflict, match="already holds"):
        await Log.reopen(folder, ORIGIN, SIGNER)


async def stored_checkpoint(folder, size):
    path = folder / "checkpoint"
    async with asyncio.timeout(60):
        while not path.exists() or Checkpoint.verify(path.read_bytes(), SIGNER.public_key, "it").size < size:
            await asyncio.sleep(0.01)
    return path.read_text()


async def test_checkpoints_are_stored_during_a_run_and_bind_it_after_a_crash(log, monkeypatch):
    monkeypatch.setattr("taskcell.proof.log.CHECKPOINT_DELAY", 0)
    for size in (2, 4):
        await fill(log, 2)
        assert await stored_checkpoint(log.folder, size) == Forger(log.folder).checkpoint()
    await log.close()
    Forger(log.folder).edit_log(lambda lines: [*lines[:3], lines[3][:-9]])
    with pytest.raises(LogUnavailable, match="no longer matches a checkpoint"):
        await Log.reopen(log.folder, ORIGIN, SIGNER)


async def test_a_stalled_checkpoint_holds_up_no_append_and_never_replaces_the_last(log, monkeypatch):
    stalled, resume = threading.Event(), threading.Event()

    def slow_disk(path, content):
        stalled.set()
        resume.wait(60)
        path.write_bytes(content)

    monkeypatch.setattr("taskcell.proof.log.CHECKPOINT_DELAY", 0)
    monkeypatch.setattr("taskcell.proof.log.write_durably", slow_disk)
    await fill(log, 1)
    assert await asyncio.to_thread(stalled.wait, 60)
    assert await fill(log, 2) == [1, 2]
    assert not (log.folder / "checkpoint").exists()
    writer = BundleWriter(log.folder, log, SIGNER)
    await writer.sign_verdict(VERDICT)
    asyncio.get_running_loop().call_later(0.2, resume.set)
    await writer.seal(Seal(**LOST, complete=False))
    assert resume.is_set()
    assert verify(log.folder, SIGNER.public_pem).entries == 3
