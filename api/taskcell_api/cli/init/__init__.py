"""`init`: proposes a project file. It needs no server, and runs none of the repository's code."""

import os
import shlex
from argparse import Namespace
from pathlib import Path

from taskcell.core.documents import from_flags, parse_document
from taskcell.core.errors import BadInput, Conflict
from taskcell.core.images import RegistryImage, parse_image
from taskcell.run.project.file import NAMES, ProjectFile
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.init.folder import Folder
from taskcell_api.cli.init.proposal import Proposal, propose
from taskcell_api.cli.terminal import Terminal
from taskcell_api.spelling import as_text


def init(arguments: Namespace, terminal: Terminal) -> Exit:
    from_flags(ProjectFile, {"image": arguments.image})
    root = _root(arguments.folder)
    path = root / NAMES[0]
    if not arguments.print and (taken := [name for name in NAMES if os.path.lexists(root / name)]):
        raise Conflict(f"{root / taken[0]} is there already. `taskcell init --print` shows a new proposal.")
    proposal = propose(Folder(root), arguments.image)
    parse_document(ProjectFile, proposal.text.encode(), Path("the proposal"))  # never write what is refused
    if not arguments.print:
        with path.open("x", encoding="utf-8") as file:
            file.write(proposal.text)

    terminal.say(proposal.text.rstrip())
    terminal.answer(
        {
            "path": None if arguments.print else as_text(path),
            "found": proposal.found,
            "settings": proposal.fields,
            "advice": proposal.advice,
        }
    )
    terminal.note()
    for line in proposal.advice:
        terminal.note(f"note: {line}", "warning")
    if not arguments.print:
        flags = shlex.join(("--repo", os.path.relpath(root), *_grants(proposal)))
        terminal.note(f"Wrote {os.path.relpath(path)}. Tasks read it from git, so commit it, and then run:")
        terminal.note(f'  submit-task "what to do" {flags}')
    return Exit.OK


def _grants(proposal: Proposal) -> list[str]:
    flag = ["--allow-project-hosts"]
    for_hosts = flag if "hosts" in proposal.fields else []
    image = parse_image(proposal.image) if proposal.image else None
    if isinstance(image, RegistryImage) and "/" in image.repository:
        return [*for_hosts, "--image", str(image)] if image.registry else flag
    return for_hosts


def _root(folder: Path) -> Path:
    """Of the work tree that holds the folder, since only there is the file read."""
    if not os.path.isdir(folder):
        raise BadInput(f"There is no folder {folder}. Give init the path of your clone.")
    folder = folder.resolve()
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), folder)
