"""`project list`, `project show`, `project create` and `project set`."""

from argparse import Namespace
from contextlib import suppress

import yaml

from taskcell.core.documents import from_flags, read_document
from taskcell.core.errors import BadInput, Conflict, NotFound
from taskcell.core.units import MIB, format_size
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.listings import print_list, print_one
from taskcell_api.cli.server import connect
from taskcell_api.cli.terminal import Terminal
from taskcell_api.wire import ProjectSettings, ProjectView

_FLAGS = {
    "--repositories": "--repository",
    "--images": "--image",
    "--model-urls": "--model-url",
    "--services": "--service",
}


def list_projects(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        projects = client.projects.list()
    headings = ("NAME", "PRIORITY", "RUNS", "CPUS", "MEMORY", "QUEUED", "RULES")
    return print_list(
        terminal, projects, headings, _row, "No projects yet. See `taskcell project create --help`."
    )


def show(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        return _print(client.projects.get(arguments.name or client.caller().project), terminal)


def create(arguments: Namespace, terminal: Terminal) -> Exit:
    settings = _wanted(arguments)
    with connect(terminal) as client:
        with suppress(NotFound):
            client.projects.get(arguments.name)
            raise Conflict(f"there is a project {arguments.name} already; `taskcell project set` changes it")
        project = client.projects.set(arguments.name, settings)
    terminal.note(
        f"Made it. `taskcell token create NAME --person --project {project.name}` lets somebody in."
    )
    return _print(project, terminal)


def change(arguments: Namespace, terminal: Terminal) -> Exit:
    wanted = _wanted(arguments)
    if not wanted.model_fields_set:
        raise BadInput("nothing to change; see `taskcell project set --help`")
    with connect(terminal) as client:
        try:
            current = client.projects.get(arguments.name).settings
        except NotFound:
            raise NotFound(
                f"there is no project {arguments.name}; `taskcell project create` makes one"
            ) from None
        # A file holds all of the settings, so a key that is taken out of it goes back to its default.
        changes = (
            dict(wanted) if arguments.file else {key: getattr(wanted, key) for key in wanted.model_fields_set}
        )
        return _print(client.projects.set(arguments.name, current.model_copy(update=changes)), terminal)


def _wanted(arguments: Namespace) -> ProjectSettings:
    given = {key: getattr(arguments, key, None) for key in ProjectSettings.model_fields}
    flags: dict[str, object] = {
        key: None if value == "none" else [] if value == ["none"] else value
        for key, value in given.items()
        if value is not None
    }
    try:
        file = arguments.file
        return read_document(ProjectSettings, file, flags) if file else from_flags(ProjectSettings, flags)
    except BadInput as error:
        message = str(error)
        for field, flag in _FLAGS.items():
            message = message.replace(field, flag)
        raise BadInput(message) from None


def _print(project: ProjectView, terminal: Terminal) -> Exit:
    settings = project.settings.model_dump(mode="json", exclude_none=True)
    if (memory := project.settings.max_memory) and memory % MIB == 0:
        settings["max_memory"] = (
            f"{memory // MIB}MiB" if memory // MIB % 1024 else f"{memory // MIB // 1024}GiB"
        )
    terminal.say(f"# project {project.name}", "faint")
    return print_one(terminal, project, yaml.safe_dump(settings, sort_keys=False).rstrip())


def _row(project: ProjectView) -> tuple[str, ...]:
    its = project.settings
    rules = {"separate approver": its.separate_approver, "stored policies only": its.stored_policies_only}
    return (
        project.name,
        str(its.priority),
        str(its.max_runs or "any"),
        str(its.max_cpus or "any"),
        format_size(its.max_memory) if its.max_memory else "any",
        str(its.max_queued),
        ", ".join(rule for rule, holds in rules.items() if holds) or "-",
    )
