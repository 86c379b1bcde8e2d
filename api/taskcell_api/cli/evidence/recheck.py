"""`taskcell verify --recheck`: the one part of verifying that needs the server."""

import os
from pathlib import Path

from taskcell.core.errors import BadInput
from taskcell.core.images import located_image
from taskcell.policy.document import Policy
from taskcell.proof import Verdict
from taskcell.proof.verification import Remarks
from taskcell.run.recheck import recheck_remarks, recheck_task, require_same_image
from taskcell_api.cli.server import connect
from taskcell_api.cli.submitting.interrupt import CancelOnInterrupt
from taskcell_api.cli.submitting.submission import credentials_for
from taskcell_api.cli.terminal import Terminal
from taskcell_api.cli.watching.progress import watch
from taskcell_api.spelling import as_text


def recheck(
    verdict: Verdict, repository: Path, policy: Policy, terminal: Terminal, image: str | None = None
) -> Remarks:
    try:
        image = image and located_image(image, Path())
    except ValueError as error:
        raise BadInput(f"--image: {error}") from None
    spec = recheck_task(verdict, as_text(repository.resolve()), image or None)
    with connect(terminal) as client, CancelOnInterrupt(terminal) as interrupt:
        task = client.submit(spec, policy, credentials_for(spec, policy), os.environ)
        interrupt.submitted(task.id)
        try:
            require_same_image(verdict, task.base.image)
        except BadInput:
            client.cancel(task.id)
            raise
        terminal.note(f"Running the checks again, as task {task.id}.")
        place = "the fleet" if client.is_remote else "this machine"
        return recheck_remarks(watch(client, task, terminal), place)
