"""`--out`: a finished task's bundle, in a folder of the user's."""

import os
import shutil
from pathlib import Path

from taskcell.core.errors import TaskcellError
from taskcell.core.result import Result
from taskcell_api.cli.evidence.bundles import require_room
from taskcell_api.client import Client
from taskcell_api.spelling import as_text


def copy_bundle(client: Client, result: Result, out: Path) -> Result:
    """The result, with the bundle's new place."""
    try:
        require_room(out)
        if client.is_remote and os.path.isdir(result.bundle):  # the copy that has been verified
            shutil.copytree(result.bundle, out, dirs_exist_ok=True)
        else:
            client.download_bundle(result.task, out)
    except (TaskcellError, OSError) as error:
        raise TaskcellError(
            f"task {result.task} ended as {result.outcome}, but its bundle was not copied: {error}\n"
            f"Copy it with `taskcell bundle {result.task} --out DIR`."
        ) from None
    return result.model_copy(update={"bundle": as_text(out)})
