"""What a node tells anyone of itself. Clients import this, so it needs no database."""

from taskcell.core.value import Value


class Health(Value):
    alive: bool


class Readiness(Value):
    ready: bool
    checks: dict[str, bool]  # by name, whether it passed
