"""`taskcell anchor`: what has not reached the operator's bucket. It needs no server."""

from argparse import Namespace

from taskcell.core.errors import BadInput
from taskcell.core.home import Home
from taskcell.core.text import one_line
from taskcell.policy.operator import load_config
from taskcell.proof.anchor import catch_up, standing
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.terminal import Terminal


def anchor(arguments: Namespace, terminal: Terminal) -> Exit:
    home = Home.from_environment()
    if arguments.now and (configured := load_config(home).anchor):
        catch_up(home, configured)
    if (found := standing(home)) is None:
        raise BadInput(
            f"no bucket is configured; add `anchor: {{bucket: NAME, retention: 365d}}` "
            f"to {home.root / 'config.yaml'}"
        )
    terminal.say(found.summary, "good" if found.ok else "warning")
    rows = [
        (one_line(lag.run), "sealed" if lag.sealed else "not sealed", f"{lag.entries_copied} entries copied")
        for lag in found.behind
    ]
    terminal.table(rows, "  ")
    if not found.ok:
        terminal.say("A running server keeps trying. `taskcell anchor --now` tries with this shell's login.")
    terminal.answer({"ok": found.ok, **found.model_dump(mode="json")})
    return Exit.OK if found.ok else Exit.ERROR
