"""Hands a remote server's tasks to a `Courier`, which runs git and writes files, and so blocks."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from taskcell.core.home import Home
from taskcell.core.remote import is_upload, is_url
from taskcell.core.task import TaskSpec
from taskcell_api.calls.images import with_image_sent
from taskcell_api.calls.runs import RunCalls
from taskcell_api.calls.server import ServerCalls
from taskcell_api.calls.uploads import UploadCalls
from taskcell_api.transport.carriers import BlockingCarrier, finish
from taskcell_api.transport.connection import Connection
from taskcell_api.transport.remote_connection import RemoteConnection
from taskcell_api.wire import TaskView

if TYPE_CHECKING:
    from taskcell_api.courier import Courier

_T = TypeVar("_T")


class _Fleet(UploadCalls[BlockingCarrier], RunCalls[BlockingCarrier], ServerCalls[BlockingCarrier]):
    """The calls that a courier makes."""


async def sent_off(
    connection: Connection[Any],
    spec: TaskSpec,
    post: Callable[[Connection[Any], TaskSpec], Awaitable[TaskView]],
) -> TaskView:
    spec = await with_image_sent(connection, spec)
    is_here = spec.repo is not None and not (is_url(spec.repo) or is_upload(spec.repo))
    if not (is_here and isinstance(connection, RemoteConnection)):
        return await post(connection, spec)
    return await _errand(
        connection, lambda courier, over: courier.submit(spec, lambda sent: finish(post(over, sent)))
    )


async def all_sent_off(
    connection: Connection[Any],
    specs: Sequence[TaskSpec],
    post: Callable[[Connection[Any], Sequence[TaskSpec]], Awaitable[Sequence[TaskView]]],
) -> Sequence[TaskView]:
    if not isinstance(connection, RemoteConnection):
        return await post(connection, specs)
    # Once for each image, since even one that is not sent again is read whole.
    samples = {spec.image: spec for spec in specs}
    images = {image: (await with_image_sent(connection, spec)).image for image, spec in samples.items()}
    specs = [spec.model_copy(update={"image": images[spec.image]}) if spec.image else spec for spec in specs]
    return await _errand(
        connection, lambda courier, over: courier.submit_all(specs, lambda sent: finish(post(over, sent)))
    )


async def collected(connection: Connection[Any], task: TaskView) -> TaskView:
    if not isinstance(connection, RemoteConnection):
        return task
    return await _errand(connection, lambda courier, _: courier.collect(task))


async def _errand(
    connection: RemoteConnection[Any], errand: Callable[["Courier", Connection[BlockingCarrier]], _T]
) -> _T:
    def run() -> _T:
        from taskcell_api.courier import Courier  # loads git and cryptography

        own = connection.blocking()
        try:
            return errand(Courier(_Fleet(own), own.home or Home.from_environment(), own.notify), own)
        finally:
            finish(own.close())

    done: _T = await connection.carrier.offload(run)
    return done
