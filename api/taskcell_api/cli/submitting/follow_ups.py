"""`resume`, `fork`, `replay` and `turns`."""

from argparse import Namespace

from taskcell.core.errors import BadInput
from taskcell.core.lineage import Parent, Turn
from taskcell.core.text import one_line
from taskcell.fleet.operations.parentage import inherited_fields, require_inheritable, stored_name
from taskcell.policy.document import Policy
from taskcell_api.cli.evidence.bundles import collected_if_possible
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.listings import print_list
from taskcell_api.cli.server import connect
from taskcell_api.cli.submitting.submission import read_submission
from taskcell_api.cli.submitting.submit import carry_out
from taskcell_api.cli.terminal import Terminal
from taskcell_api.client import Client, TaskView


def resume(arguments: Namespace, terminal: Terminal) -> Exit:
    return _follow({"kind": "resume"}, arguments, terminal)


def fork(arguments: Namespace, terminal: Terminal) -> Exit:
    if (arguments.turn or 0) < 0:
        raise BadInput(f"--turn counts from 1, and 0 is the base; see `taskcell turns {arguments.id}`")
    return _follow({"kind": "fork", "turn": arguments.turn}, arguments, terminal)


def replay(arguments: Namespace, terminal: Terminal) -> Exit:
    return _follow({"kind": "replay"}, arguments, terminal)


def turns(arguments: Namespace, terminal: Terminal) -> Exit:
    def row(turn: Turn) -> tuple[str, ...]:
        asked = one_line(turn.asked, 70) if turn.asked else "(sent back, because the checks failed)"
        return str(turn.number), turn.run, turn.commit[:12] if turn.commit else "-", asked

    with connect(terminal) as client:
        found = client.turns(arguments.id)
    return print_list(terminal, found, ("TURN", "RUN", "COMMIT", "ASKED"), row, "Its agent took no turn.")


def _follow(how: dict[str, object], arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        earlier = collected_if_possible(client, client.get(arguments.id), terminal)
        parent = Parent.model_validate({**how, "task": earlier.id})
        inherited = inherited_fields(earlier, parent, report=getattr(arguments, "report", None))
        if not (arguments.policy or arguments.stored_policy):
            inherited |= _policy_of(client, earlier, as_it_is=not (arguments.allow or arguments.never_ask))
    model: str | None = getattr(arguments, "model", None)
    if model and model.partition("/")[0] != earlier.spec.model.partition("/")[0]:
        inherited.pop("model_url", None)  # or one provider's key would go to another's server
    return carry_out(read_submission(arguments, inherited), terminal)


def _policy_of(client: Client, task: TaskView, *, as_it_is: bool) -> dict[str, Policy | str]:
    """Not its last version: what a person allowed for that task was allowed for that task alone."""
    policy = client.policy(task.id, submitted=True).policy
    name = stored_name(policy, client.policies.list())
    if name is None:
        require_inheritable(task, policy, client.caller().principal.name)
    return {"stored_policy": name} if name and as_it_is else {"policy": policy}
