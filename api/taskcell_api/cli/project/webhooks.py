"""`webhook add`, `webhook list`, `webhook deliveries` and `webhook rm`."""

from argparse import Namespace
from itertools import islice

from taskcell.fleet.webhooks.views import DeliveryView
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.listings import moment, print_list, print_one
from taskcell_api.cli.server import connect
from taskcell_api.cli.terminal import Terminal

_LISTED = 20


def add(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        webhook = client.webhooks.add(arguments.url, arguments.event, project=arguments.project)
    terminal.note(
        f"Webhook {webhook.id} gets {' and '.join(webhook.events)} of project {webhook.project}.\n"
        "Its receiver checks signatures with this secret, which is shown only now."
    )
    return print_one(terminal, webhook, webhook.secret)


def list_webhooks(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        webhooks = client.webhooks.list(project=arguments.project)
    return print_list(
        terminal,
        webhooks,
        ("ID", "EVENTS", "ADDED", "URL"),
        lambda webhook: (webhook.id, ",".join(webhook.events), moment(webhook.created), webhook.url),
        "No webhooks yet. See `taskcell webhook add --help`.",
    )


def deliveries(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        every = client.webhooks.deliveries(arguments.id)
        shown = list(islice(every, None if arguments.all or terminal.as_json else _LISTED))
        more = next(every, None) is not None
    headings = ("ID", "CREATED", "EVENT", "RUN", "TRIES", "STATE")
    code = print_list(terminal, shown, headings, _row, "It has had no events in the last seven days.")
    if more:
        terminal.note("--all shows the older ones too.")
    return code


def remove(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        webhook = client.webhooks.remove(arguments.id)
    return print_one(
        terminal, webhook, f"Webhook {webhook.id} is removed, and {webhook.url} gets nothing more."
    )


def _row(delivery: DeliveryView) -> tuple[str, ...]:
    state = f"{delivery.state}: {delivery.trouble}" if delivery.trouble else delivery.state
    return delivery.id, moment(delivery.created), delivery.event, delivery.run, str(delivery.tries), state
