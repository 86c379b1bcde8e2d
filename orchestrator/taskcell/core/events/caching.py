"""Whether a run's VMs start from what an earlier setup left."""

from taskcell.core.events.base import Event
from taskcell.core.units import format_size


class CacheMissed(Event):
    type = "cache.missed"
    headline = True
    why: str

    def describe(self) -> str:
        return f"not using the setup cache: {self.why}"


class CacheUsed(Event):
    type = "cache.used"
    headline = True
    key: str
    hit: bool  # if not, this run made it
    made_by: str
    commit: str  # the base that it was made on
    sent: int  # bytes of the base's git objects that each VM is sent
    history: int  # and would be without it

    def describe(self) -> str:
        if not self.hit:
            return "setup is cached for this task and later ones"
        sent = f"{format_size(self.sent)} of {format_size(self.history)}"
        return f"setup cache hit, from run {self.made_by}; sending {sent} of git objects"
