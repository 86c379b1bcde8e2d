"""`taskcell search`."""

from argparse import Namespace
from contextlib import closing
from itertools import islice

from taskcell.core.errors import BadInput
from taskcell.core.text import one_line
from taskcell.fleet.search.words import parse_query
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.listings import moment
from taskcell_api.cli.server import connect
from taskcell_api.cli.terminal import Terminal

_NEWEST = 20


def search(arguments: Namespace, terminal: Terminal) -> Exit:
    if not parse_query(query := " ".join(arguments.words)):
        raise BadInput("the query is empty; give some words to look for")
    most = None if arguments.all or terminal.as_json else _NEWEST
    with connect(terminal) as client, closing(client.search(query)) as found:
        hits = list(islice(found, most and most + 1))
    terminal.answer([hit.model_dump(mode="json") for hit in hits])
    for hit in hits[:most]:
        retry = "" if hit.run == f"{hit.task}-1" else f" (run {hit.run})"
        terminal.say(
            f"{hit.task}{retry}  {moment(hit.finished)}  {hit.outcome}  {one_line(hit.title, 60)}", "strong"
        )
        terminal.say(f"  {hit.snippet.kind}: {hit.snippet.text}")
    if most and len(hits) > most:
        terminal.note(f"These are the newest {most}; --all shows the rest.")
    elif not hits and not terminal.as_json:
        terminal.note("No finished run holds all of those words.")
    return Exit.OK
