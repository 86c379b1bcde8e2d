"""With `-s`, it prints the figures in docs/console.md. The log is synthetic, made by the real writer."""

import asyncio
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from taskcell.core.events import event_of
from taskcell.core.events.agent import SessionEvent
from taskcell.core.events.model import ModelRequested, ModelResponded
from taskcell.core.result import TokenUse
from taskcell.proof import BundleWriter, Log, read_entries, read_seal, read_verdict
from taskcell.proof.keyring import Keyring
from tests.support.browser import console_link

STEPS, ENTRIES_A_STEP = 5000, 20
WRITE = (
    'for n in $(seq 50); do seq -f "file $n, line %g of a generated change, with some width" 2000 > f$n; done'
)


async def talk(log):
    def put(value):
        return log.put_blob(json.dumps(value).encode())

    link, empty = None, await put({})
    asked = {"model": "scripted", "url": "", "messages": 3, "system": None, "tools": None, "settings": empty}
    told = {"stop": None, "tool_calls": 1, "tokens": TokenUse(), "seconds": 1, "stream": empty}
    noise = SessionEvent(session="s", kind="step/end", event={"data": "x" * 300})
    link = await put({"message": await put({"role": "assistant"}), "previous": link})

    async def step(n):
        result = {"role": "tool", "tool_call_id": str(n - 1), "content": f"output {n - 1}\n" * 40}
        call = {"id": str(n), "name": "bash", "arguments": json.dumps({"command": f"step {n}"})}
        conversation = await put({"message": await put(result), "previous": link})
        return [
            ModelRequested(call=n, conversation=conversation, **asked),
            ModelResponded(call=n, reply=await put({"tool_calls": [call]}), **told),
            *[noise] * (ENTRIES_A_STEP - 2),
        ]

    for first in range(1, STEPS, 100):
        steps = await asyncio.gather(*map(step, range(first, first + 100)))
        await asyncio.gather(*(log.append(event) for events in steps for event in events))


async def lengthen(bundle, scratch, signer):
    """The same run, as if its agent had talked for a day."""
    shutil.move(bundle, scratch)
    log = await Log.create(bundle, f"taskcell/{bundle.name}", signer)
    writer, verdict = BundleWriter(bundle, log, signer), read_verdict(scratch)
    for blob in (scratch / "blobs").iterdir():
        await log.put_blob(blob.read_bytes())
    *entries, last = read_entries(scratch)
    for entry in entries:
        await log.append(event_of(entry))
        if entry.data.get("phase") == "agent" and entry.type == "phase.started":
            await talk(log)
    await writer.add("change.patch", scratch / "change.patch")
    await writer.sign_verdict(verdict)
    await log.append(event_of(last))
    await writer.seal(read_seal(scratch))


@pytest.mark.long
@pytest.mark.fast
def test_all_of_a_large_run_can_be_reached(fast_tasks, browse, tmp_path):
    result, home = fast_tasks.run(fast_tasks.repo(), "--command", WRITE).result, fast_tasks.server.home
    bundle, here = home.bundle(result["run"]), f"/console/tasks/{result['task']}"
    with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
        pool.submit(asyncio.run, lengthen(bundle, tmp_path / "short", Keyring(home.keys).current())).result()
    assert (bundle / "change.patch").stat().st_size > 5_000_000
    page = browse(console_link(fast_tasks.taskcell))

    def visit(path, *sights):
        began = time.monotonic()
        page.goto(here + path)
        for place, text in sights:
            expect(page.locator(place).last).to_contain_text(text)
            print(f"{time.monotonic() - began:5.2f} s  {path or '/'}  {place}")

    sights = ("#change", "f50"), ("#conversation", f"step {STEPS}"), ("#verification", "bundle verifies")
    visit("", *sights)
    visit("", *sights)
    assert page.evaluate("document.querySelectorAll('*').length") < 10_000
    visit("/conversation?page=84", (".talk", "step 2500"))
    visit("/log?page=9999", (".entry", "run ended"))
    assert int(page.locator(".entry .seq").last.text_content()[1:]) > STEPS * ENTRIES_A_STEP
    visit("/change/50?page=9999", (".lines .added", "line 2000 of"))
