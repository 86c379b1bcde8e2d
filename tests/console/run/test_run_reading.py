import asyncio
import json
import random

import pytest

from taskcell.core.events.base import Entry
from taskcell.core.events.lifecycle import Notice
from taskcell.core.events.model import ModelRequested, ModelResponded
from taskcell.core.result import TokenUse
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.views import RunView, State
from taskcell.proof import Log
from taskcell_api.console.run.conversation import BRIEF, WHOLE, paired, parts_of
from taskcell_api.console.run.reading import Reading
from tests.support.bundles import ORIGIN, SIGNER

ASKED = [{"role": "user", "content": "old"}, {"role": "assistant", "content": "older"}]
RESULTS = {
    "messages": {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "42"}]}
        ],
    },
    "chat-completions": {"role": "tool", "tool_call_id": "c1", "content": "42"},
}


class Blobs(dict):
    def put(self, value):
        self[name := str(len(self))] = json.dumps(value).encode()
        return name

    async def read(self, name):
        return self[name]

    def request(self, *messages):
        link = None
        for message in messages:
            link = self.put({"message": self.put(message), "previous": link})
        fields = {"model": "m", "url": "u", "system": None, "tools": None, "settings": "s"}
        return entry_of(ModelRequested(call=2, messages=len(messages), conversation=link, **fields))

    def response(self, **reply):
        fields = {"stop": None, "tool_calls": 1, "tokens": TokenUse(), "seconds": 1, "stream": "s"}
        return entry_of(ModelResponded(call=1, reply=self.put(reply), **fields))


def entry_of(event):
    return Entry(seq=0, time="", source=event.source, type=event.type, data=event.model_dump(mode="json"))


@pytest.mark.parametrize("wire", RESULTS)
async def test_a_result_goes_under_its_call_and_history_is_not_repeated(wire):
    blobs = Blobs()
    call = {"id": "c1", "name": "bash", "arguments": json.dumps({"why": "sum", "command": "a\nb"})}
    entries = blobs.response(text="Let me see", tool_calls=[call]), blobs.request(*ASKED, RESULTS[wire])
    reply, called = paired([part for entry in entries for part in await parts_of(entry, blobs.read)])
    assert (reply.kind, reply.text) == ("reply", "Let me see")
    assert (called.tool, called.title, called.text) == ("bash", "a b", "why: sum\ncommand:\na\nb")
    assert called.result.text == "42"


async def test_a_flood_is_cut_with_a_mark_and_its_entrys_page_has_it_all():
    blobs = Blobs()
    entry = blobs.request(*({"role": "user", "content": f"{n} " + "x" * 9000} for n in range(100)))
    brief, whole = [await parts_of(entry, blobs.read, room) for room in (BRIEF, WHOLE)]
    assert len(brief) == BRIEF.parts + 1
    assert all(part.cut and len(part.text) < BRIEF.characters + 50 for part in brief)
    assert [part.text for part in whole] == [f"{n} " + "x" * 9000 for n in range(100)]


async def test_messages_of_any_shape_give_text():
    chance = random.Random(8)

    def anything(depth):
        if depth == 0 or chance.random() < 0.2:
            return chance.choice([None, 1, True, "tool", "tool_result", "\ud800"])
        if chance.random() < 0.4:
            return [anything(depth - 1) for _ in range(2)]
        return {key: anything(depth - 1) for key in chance.sample(["role", "content", "type", "text"], 3)}

    blobs, parts = Blobs(), []
    for _ in range(100):
        parts += await parts_of(blobs.request(anything(4)), blobs.read)
    assert {part.kind for part in parts} == {"sent", "result"}
    assert all(isinstance(part.text, str) for part in parts)


class CountedLog(Bundles):
    """A folder's log, served as `Tasks` serves one."""

    def __init__(self, folder):
        self.folder, self.served = lambda run: folder, 0

    async def entries_of(self, run, state, start, *, follow):
        async for batch in self.entries(run, start):
            self.served += len(batch)
            yield batch


async def test_a_reading_takes_each_entry_once_and_finds_any_again(tmp_path):
    log, source = await Log.create(tmp_path, ORIGIN, SIGNER), CountedLog(tmp_path)
    reading = Reading(source, source, RunView(id="t1-1", attempt=1, state=State.RUNNING))
    for number in range(300):
        await log.append(Notice(message=str(number)))
    await reading.catch_up(0)
    assert 0 < reading.size < 300
    assert not reading.whole
    await log.append(Notice(message="300"))
    await log.close()
    for _ in range(2):
        await reading.catch_up(600)
        assert (reading.whole, reading.size, source.served) == (True, 301, 301)
    found = await reading.entries([0, 127, 128, 300, 301])
    assert [entry.data["message"] for entry in found] == ["0", "127", "128", "300"]


async def test_what_comes_before_damage_can_still_be_read(tmp_path):
    log, source = await Log.create(tmp_path, ORIGIN, SIGNER), CountedLog(tmp_path)
    await asyncio.gather(*(log.append(Notice(message=f"<{number}>")) for number in range(200)))
    await log.close()
    path = tmp_path / "log.jsonl"
    path.write_bytes(path.read_bytes().replace(b"<130>", b'"'))
    reading = Reading(source, source, RunView(id="t1-1", attempt=1, state=State.FINISHED))
    await reading.catch_up(600)
    assert "line 131" in reading.trouble
    assert [entry.seq for entry in await reading.entries([100, reading.size - 1])] == [100, reading.size - 1]
