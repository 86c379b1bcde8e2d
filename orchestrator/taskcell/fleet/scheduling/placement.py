"""Decides which waiting run goes to which host. Pure: `scheduler` reads and writes the records."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from taskcell.core.task import TaskSpec
from taskcell.core.units import MIB, format_size
from taskcell.policy.document import Policy

VMM_MEMORY = 128 * MIB  # beside each guest's own


@dataclass(frozen=True)
class Use:
    runs: int = 0
    cpus: int = 0
    memory: int = 0
    disk: int = 0

    def __add__(self, other: "Use") -> "Use":
        return Use(
            self.runs + other.runs, self.cpus + other.cpus, self.memory + other.memory, self.disk + other.disk
        )

    def __str__(self) -> str:
        return f"{self.cpus} CPUs, {format_size(self.memory)} of memory and {format_size(self.disk)} of disk"


@dataclass(frozen=True)
class Room:
    """A host's capacity or a project's quota. None is no limit."""

    runs: int | None = None
    cpus: int | None = None
    memory: int | None = None
    disk: int | None = None

    def holds(self, use: Use) -> bool:
        return self.share(use) <= 1

    def share(self, use: Use) -> float:
        """Of whatever is scarcest."""
        pairs = (use.runs, self.runs), (use.cpus, self.cpus), (use.memory, self.memory), (use.disk, self.disk)
        return max((used / (most or 0.5) for used, most in pairs if most is not None), default=0)


def need_of(spec: TaskSpec, policy: Policy) -> Use:
    """The most that a run has at once. Its work VM outlasts a check VM only if the agent may try again."""
    limits = policy.limits
    tries_again = spec.check and spec.retries and not (spec.command or spec.report or spec.reprove)
    vms = 2 if tries_again and not spec.sandbox else 1
    return Use(1, vms * limits.cpus, vms * (limits.memory + VMM_MEMORY), vms * limits.disk)


@dataclass(frozen=True)
class Waiting:
    run: str
    need: Use
    sandbox: bool = False
    full: bool = False  # its policy requires full enforcement
    tried: frozenset[str] = frozenset()  # the hosts that have lost a run of its task

    @property
    def on_host(self) -> Use:
        """A sandbox may stay for hours, so it takes none of a host's places for runs."""
        return Use(0, self.need.cpus, self.need.memory, self.need.disk) if self.sandbox else self.need


@dataclass(frozen=True)
class Offer:
    """A host that takes work."""

    host: str
    room: Room
    used: Use = Use()
    full: bool = False


@dataclass(frozen=True)
class Line:
    """A project's waiting runs, in the order in which they are to start."""

    waiting: Iterable[Waiting]
    priority: int = 0
    quota: Room = Room()
    used: Use = Use()


@dataclass
class _Hosts:
    offers: list[Offer]
    used: dict[str, Use] = field(init=False)
    kept: set[str] = field(default_factory=set)  # for a larger run that was here first
    full_for: set[tuple[Use, bool]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.used = {offer.host: offer.used for offer in self.offers}

    def take(self, waiting: Waiting) -> str | None:
        need = waiting.on_host
        if (need, waiting.full) in self.full_for:
            return None
        able = [each for each in self.offers if each.room.holds(need) and each.full >= waiting.full]
        shares = {e.host: e.room.share(self.used[e.host] + need) for e in able if e.host not in self.kept}
        if free := [host for host, share in shares.items() if share <= 1]:
            host = min(free, key=lambda host: (host in waiting.tried, shares[host], self.used[host].runs))
            self.used[host] += need
            return host
        self.full_for.add((need, waiting.full))
        # Small runs must not starve a large one, so the host that is nearest to having room takes no more.
        size = Use(0, need.cpus, need.memory, need.disk)
        if short := [e.host for e in able if e.host in shares and not e.room.holds(self.used[e.host] + size)]:
            self.kept.add(min(short, key=shares.__getitem__))
        return None


def place(lines: Mapping[str, Line], offers: Iterable[Offer]) -> Iterator[tuple[Waiting, str]]:
    """Higher projects go first. Among equals, the one with the fewest runs under way has the next turn."""
    hosts = _Hosts(list(offers))
    queues = {project: queue for project, line in lines.items() if (queue := deque(line.waiting))}
    used = {project: line.used for project, line in lines.items()}
    while queues:
        project = min(queues, key=lambda name: (-lines[name].priority, used[name].runs))
        waiting, quota = queues[project].popleft(), lines[project].quota
        if quota.holds(used[project] + waiting.need):
            if host := hosts.take(waiting):
                used[project] += waiting.need
                yield waiting, host
        elif quota.holds(waiting.need):
            queues[project].clear()  # those behind it would take the room that it waits for
        if not queues[project]:
            del queues[project]


def assign_chores(chores: Mapping[str, str | None], hosts: Iterable[str]) -> dict[str, str]:
    """Spread runs that only need sealing. `chores` names each one's lost host, which comes last."""
    given = Counter(dict.fromkeys(hosts, 0))
    chosen = {}
    for run, lost in chores.items() if given else ():
        chosen[run] = min(given, key=lambda host: (host == lost, given[host]))
        given[chosen[run]] += 1
    return chosen
