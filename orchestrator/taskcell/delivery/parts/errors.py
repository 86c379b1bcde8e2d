"""Why a part is not to be had."""

from taskcell.core.errors import TaskcellError


class Unavailable(TaskcellError):
    """The message is a clause, with the remedy if there is one. No run fails of it."""
