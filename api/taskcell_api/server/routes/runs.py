"""The routes for a task's runs and what they wrote."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import IO, Annotated

from fastapi import APIRouter, Depends, Header, Path, Query, Response
from fastapi.responses import StreamingResponse

from taskcell.core.ids import RUN_ID
from taskcell.core.units import MIB
from taskcell.fleet.views import RunList, RunView
from taskcell_api.server.backing import HOST, Authenticated, Backed, NamedTask
from taskcell_api.server.problems import problem_of
from taskcell_api.transport import sse

_MAX_SEQ = 2**53
_NO_SNIFFING = {"X-Content-Type-Options": "nosniff"}  # a guest wrote these bytes

router = APIRouter()


async def _run_of(
    view: NamedTask,
    backing: Backed,
    run: Annotated[str | None, Query(pattern=f"^{RUN_ID}$", description="Not the latest")] = None,
) -> RunView:
    return await backing.tasks.run(view, run)


NamedRun = Annotated[RunView, Depends(_run_of)]


@router.get("/tasks/{task}/runs")
async def list_runs(view: NamedTask, backing: Backed) -> RunList:
    """The task's runs, oldest first. There are several with `attempts`, or if a host was lost."""
    return RunList(runs=await backing.tasks.runs(view))


@router.get("/tasks/{task}/events", response_class=StreamingResponse)
async def stream_events(
    view: NamedTask,
    run: NamedRun,
    caller: Authenticated,
    backing: Backed,
    start: Annotated[int, Query(ge=0, le=_MAX_SEQ)] = 0,
    follow: bool = False,
    last_event_id: Annotated[int | None, Header(ge=0, le=_MAX_SEQ)] = None,
) -> Response:
    """Server-sent events: an `entry` for each log entry, with its `seq` as id, then `end` with the task.

    A stream is of one run, which its Taskcell-Run header names. If `end` shows another, that is a retry.
    """
    first = start if last_event_id is None else last_event_id + 1

    async def messages() -> AsyncIterator[bytes]:
        try:
            async with aclosing(backing.tasks.entries_of(run.id, run.state, first, follow=follow)) as batches:  # type: ignore[type-var]
                async for batch in batches:
                    encoded = (
                        sse.Message("entry", each.model_dump_json().encode(), each.seq) for each in batch
                    )
                    yield b"".join(map(bytes, encoded)) or sse.KEEP_ALIVE
            now = await backing.tasks.get(caller, view.id)
        except Exception as error:  # too late for a status
            if (refusal := problem_of(error)) is None:
                raise
            yield bytes(sse.Message("problem", bytes(refusal.body)))
            return
        yield bytes(sse.Message("end", now.model_dump_json().encode()))

    headers = {"Cache-Control": "no-store", "Taskcell-Run": run.id}
    return StreamingResponse(messages(), media_type="text/event-stream", headers=headers)


@router.get("/tasks/{task}/blobs/{digest}", response_class=Response)
async def get_blob(
    run: NamedRun, digest: Annotated[str, Path(pattern=r"^[0-9a-f]{64}$")], backing: Backed
) -> Response:
    """A large value that the log names by its SHA-256."""
    content = await backing.tasks.blob(run, digest)
    return Response(content, media_type="application/octet-stream", headers=_NO_SNIFFING)


@router.get("/tasks/{task}/bundle", response_class=StreamingResponse)
async def get_bundle(
    run: NamedRun,
    backing: Backed,
    host: Annotated[str | None, Query(pattern=HOST, description="One of the run's `late` hosts")] = None,
) -> Response:
    """A finished run's bundle, as one archive."""
    archive = await backing.tasks.archive(run, host)
    return StreamingResponse(_chunks(archive), media_type="application/octet-stream", headers=_NO_SNIFFING)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while chunk := file.read(MIB):
            yield chunk
