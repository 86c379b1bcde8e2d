"""All of a run's conversation, log and change, a page at a time."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi import Path as InPath
from fastapi.responses import FileResponse

from taskcell.core.errors import NotFound
from taskcell.fleet.views import RunView, State
from taskcell.proof.blobs import blobs_named
from taskcell.proof.layout import PATCH
from taskcell.proof.summary.diff import read_diff, read_file
from taskcell_api.console.pages import needs, render
from taskcell_api.console.run.conversation import WHOLE, paired, parts_of
from taskcell_api.console.run.reading import Read, Readings
from taskcell_api.console.run.sealed import Sealed
from taskcell_api.server.backing import NamedTask
from taskcell_api.server.routes.runs import NamedRun

_CONVERSATION, _LOG = 60, 200  # entries on a page
_PATIENCE = 30.0  # seconds
_MOST = 10**9

router = APIRouter(prefix="/console/tasks/{task}", dependencies=[needs("read")])

PageNumber = Annotated[int, Query(ge=1, le=_MOST)]


@dataclass(frozen=True)
class Paging:
    page: int
    pages: int


def _page_of(numbers: Sequence[int], page: int, size: int) -> tuple[Sequence[int], Paging]:
    """Past the last page, it gives the last."""
    pages = max(-(-len(numbers) // size), 1)
    page = min(page, pages)
    return numbers[(page - 1) * size : page * size], Paging(page, pages)


@router.get("/conversation")
async def run_conversation(
    request: Request, view: NamedTask, run: NamedRun, readings: Read, page: PageNumber = 1
) -> Response:
    async with readings.of(run, _PATIENCE) as reading:
        numbers, paging = _page_of(reading.conversation, page, _CONVERSATION)
        values = {"parts": paired(await reading.said(numbers)), "paging": paging, "reading": reading}
        return await asyncio.to_thread(render, request, "run/conversation.html", task=view, run=run, **values)


@router.get("/log")
async def run_log(
    request: Request, view: NamedTask, run: NamedRun, readings: Read, page: PageNumber = 1, about: str = ""
) -> Response:
    async with readings.of(run, _PATIENCE) as reading:
        every = reading.subjects.get(about, ()) if about else range(reading.size)
        numbers, paging = _page_of(every, page, _LOG)
        values = {"entries": await reading.entries(numbers), "paging": paging, "reading": reading}
        return await asyncio.to_thread(
            render, request, "run/log.html", task=view, run=run, about=about, **values
        )


@router.get("/log/{seq}")
async def run_entry(
    request: Request,
    view: NamedTask,
    run: NamedRun,
    readings: Read,
    seq: Annotated[int, InPath(ge=0, le=_MOST)],
) -> Response:
    async with readings.of(run, 0) as reading:
        found = await reading.entries([seq])
    if not found:
        raise NotFound(f"the log of run {run.id} has no entry {seq}; go back to the run's page")
    entry = found[0]
    values = {
        "entry": entry,
        "parts": [part for part in await parts_of(entry, reading.blob, WHOLE) if part.kind != "note"],
        "data": json.dumps(entry.data, indent=2, ensure_ascii=False),
        "blobs": blobs_named(entry),
    }
    return await asyncio.to_thread(render, request, "run/entry.html", task=view, run=run, **values)


@router.get("/change")
async def run_change(
    request: Request, view: NamedTask, run: NamedRun, readings: Read, page: PageNumber = 1
) -> Response:
    sealed, patch = await _patch_of(run, readings)
    diff = await asyncio.to_thread(read_diff, patch, page)
    values = {"diff": diff, "paging": Paging(min(page, diff.pages), diff.pages), "verdict": sealed.verdict}
    return await asyncio.to_thread(render, request, "run/change.html", task=view, run=run, **values)


@router.get("/change/{number}")
async def run_file(
    request: Request,
    view: NamedTask,
    run: NamedRun,
    readings: Read,
    number: Annotated[int, InPath(ge=1, le=_MOST)],
    page: PageNumber = 1,
) -> Response:
    sealed, patch = await _patch_of(run, readings)
    if (found := await asyncio.to_thread(read_file, patch, number, page)) is None:
        raise NotFound(f"the change of run {run.id} has no file {number}; go back to the run's page")
    file, pages = found
    paging = Paging(min(page, pages), pages)
    values = {"file": file, "number": number, "paging": paging, "verdict": sealed.verdict}
    return await asyncio.to_thread(render, request, "run/file.html", task=view, run=run, **values)


@router.get("/patch")
async def run_patch(run: NamedRun, readings: Read) -> Response:
    _, patch = await _patch_of(run, readings)
    return FileResponse(patch, media_type="application/octet-stream", filename=f"{run.id}.patch")


async def _patch_of(run: RunView, readings: Readings) -> tuple[Sealed, Path]:
    if run.state is not State.FINISHED:
        raise NotFound(f"run {run.id} is still {run.state}; its change is shown once it has ended")
    async with readings.of(run, 0) as reading:
        if reading.sealed is None or reading.sealed.diff is None:
            raise NotFound(f"run {run.id} kept no change; the run's page says why")
        return reading.sealed, reading.sealed.folder / PATCH
