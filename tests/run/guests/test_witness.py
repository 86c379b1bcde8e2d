"""The host's side, against a scripted guest on a real channel."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskcell.core.errors import LogUnavailable, VmFailure
from taskcell.core.events.witness import FilesChanged, HostGap
from taskcell.core.units import KIB
from taskcell.run.guests import witness
from taskcell.run.guests.witness import Quota, witnessing
from taskcell.run.guests.witness_reports import parse_report
from taskcell.vm.channel import HostChannel
from taskcell.vm.guest import Guest
from taskcell_guest.wire.channel import Channel, Side
from taskcell_guest.wire.link import Link
from taskcell_guest.wire.messages import MAX_RECORD, Tag, write_record
from taskcell_guest.witness.batch import Batch
from taskcell_guest.witness.messages import (
    MAX_ARGUMENTS,
    MAX_COMMAND,
    MAX_PATH,
    Changed,
    Report,
    Start,
    text_of,
)
from tests.support.vms import until
from tests.support.witnesses import WitnessJournal

FILES = bytes(Report(files=[Changed("created", "/a"), Changed("removed", "/b")]))
PROCESS = bytes(Report(processes=[Start(7, 1, 0, "/bin/true", ["true"], False)]))
BROKEN = [("processes", "broken", None), ("files", "broken", None)]
STALLED = [("processes", "stalled", None), ("files", "stalled", None)]


@asynccontextmanager
async def guest_with(service):
    ours, theirs = (Link(end.detach()) for end in socket.socketpair())
    channel = Channel(theirs, Side.GUEST, {"witness": service}, failure=ConnectionError, on_error=print)

    async def pump():
        while (frame := await theirs.receive()) is not None:
            channel.deliver(frame)

    pumping, host = asyncio.create_task(pump()), HostChannel(ours, {})
    with closing(theirs):
        try:
            yield Guest(host, patience=1)
        finally:
            pumping.cancel()
            await channel.stop_services()
            await host.close()


def saying(*reports, at_the_end=()):
    async def service(stream):
        await write_record(stream, Tag.STARTED, b"")
        for report in reports:
            await write_record(stream, Tag.STDOUT, report)
        await stream.read()
        for report in at_the_end:
            await write_record(stream, Tag.STDOUT, report)
        await write_record(stream, Tag.RESULT, b"{}")

    return service


async def heard(service, quota=None):
    seen = WitnessJournal()
    async with guest_with(service) as guest, witnessing(guest, seen, "vm-1", quota or Quota()):
        pass
    return seen


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(witness, "WAIT_SECONDS", 0.3)


async def test_what_is_pending_is_logged_as_the_guests_even_when_the_body_fails():
    seen = WitnessJournal()
    with pytest.raises(TimeoutError):
        async with guest_with(saying(at_the_end=[FILES])) as guest, witnessing(guest, seen, "vm-1", Quota()):
            raise TimeoutError
    assert seen.files == ["created /a", "removed /b"]
    assert [event.source for event in seen.events] == ["guest"]


async def test_the_quota_spans_a_runs_vms_counts_what_it_drops_and_spares_the_other_kind():
    quota = Quota(each=2 * KIB)
    assert (await heard(saying(FILES), quota)).gaps == []
    seen = await heard(saying(FILES, FILES, FILES, PROCESS), quota)
    assert (len(seen.files), len(seen.processes)) == (2, 1)
    assert seen.gaps == [("files", "quota", None), ("files", "quota", 4)]
    assert {gap.source for gap in seen.of(HostGap)} == {"host"}


async def test_a_malformed_report_ends_only_the_witness():
    assert (await heard(saying(b"{", FILES))).gaps == BROKEN


async def test_a_witness_that_stops_unasked_leaves_a_gap():
    async def quitter(stream):
        await write_record(stream, Tag.STARTED, b"")
        await write_record(stream, Tag.RESULT, b"{}")

    assert (await heard(quitter)).gaps == BROKEN


async def test_a_silent_witness_is_not_waited_for(impatient):
    assert (await heard(lambda stream: stream.wait_closed())).gaps == STALLED * 2


async def test_an_endless_flood_is_cut_off(impatient):
    async def flood(stream):
        await write_record(stream, Tag.STARTED, b"")
        while True:
            await write_record(stream, Tag.STDOUT, FILES)

    seen = await heard(flood, Quota(each=KIB))
    assert len(seen.of(FilesChanged)) == 1
    assert set(STALLED) < set(seen.gaps)


async def test_a_log_failure_interrupts_the_run():
    seen = WitnessJournal()
    seen.fails_on = FilesChanged
    with pytest.raises(LogUnavailable):
        async with guest_with(saying(FILES)) as guest, witnessing(guest, seen, "vm-1", Quota()):
            await until(lambda: False)


@pytest.mark.parametrize(
    "part",
    [
        {"files": [["created", "x" * (MAX_PATH + 1), None]]},
        {"files": [["renamed", "/a", None]]},
        {"files": [["created", "\ud800", None]]},
        {"processes": [[-1, 1, 0, "p", [], False]]},
        {"processes": [[2, 1, 0, "p", [""] * (MAX_ARGUMENTS + 1), False]]},
        {"processes": [[2, 1, 0, "p", ["x" * MAX_COMMAND, "x"], False]]},
        {"gaps": [["files", "quota", 1, "only the host may say this"]]},
        {"gaps": [["files", "gone", 1, ""]] * 17},
    ],
)
def test_a_report_past_a_limit_is_refused(part):
    with pytest.raises(VmFailure):
        parse_report(json.dumps({"processes": [], "files": [], "gaps": [], **part}).encode(), "vm-1")


_WORDS = st.sampled_from(["created", "renamed", "files", "gone"])
_CELLS = st.recursive(st.none() | st.booleans() | st.integers() | st.text() | _WORDS, st.lists, max_leaves=8)
_ROWS = st.lists(st.lists(_CELLS, min_size=3, max_size=6), max_size=2)
_SHAPED = st.fixed_dictionaries(dict.fromkeys(("processes", "files", "gaps"), _ROWS))
_DAMAGED = st.builds(
    lambda body, at, junk: body[:at] + junk + body[at + 1 :],
    st.sampled_from([FILES, PROCESS]),
    st.integers(0, len(FILES)),
    st.binary(max_size=3),
)


@given(st.binary() | _DAMAGED | _SHAPED.map(lambda report: json.dumps(report).encode()))
def test_any_bytes_are_refused_or_give_events_that_can_be_logged(body):
    with suppress(VmFailure):
        for event in parse_report(body, "vm-1"):
            assert type(event).model_validate_json(event.model_dump_json()) == event


@given(st.lists(st.tuples(st.binary(max_size=4), st.integers(0, 2000)), max_size=30))
def test_whatever_the_guest_batches_fits_records_and_arrives_in_order(names):
    batch, paths = Batch(), [text_of(piece * times) for piece, times in names]
    for path in paths:
        batch.renamed(path, path)
        batch.started(Start(2, 1, 0, path, [path, path], False))
    seen = WitnessJournal()
    for body in batch.take():
        assert len(body) <= MAX_RECORD
        seen.events += parse_report(body, "vm-1")
    assert [process.program for process in seen.processes] == paths
    assert [file.to for event in seen.of(FilesChanged) for file in event.files] == paths
