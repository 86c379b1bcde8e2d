"""The typed clients' sandboxes, which `client.sandboxes` gives.

Whatever enters a guest is a visit over a WebSocket of its own, which `pipe` makes a blocking stream of
frames; `exec` leaves its own as a spare for the next command.

`process` is a command on such a pipe, `copying` is tar run as a command, and `forwarding` makes a
visit for each connection. `unpacking` is the only code that writes a guest's files on this machine.

A visit reads and writes at once: with threads in those modules, and with tasks in the `async_` ones. The rest
of a sandbox is in `calls`, which both kinds share.
"""

from taskcell_api.sandboxes.calls import Completed, NeverReady, Sandboxes
from taskcell_api.sandboxes.sandbox import Sandbox

__all__ = ["Completed", "NeverReady", "Sandbox", "Sandboxes"]
