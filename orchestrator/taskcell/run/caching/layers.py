"""Which of a run's VMs start from the setup layer, and what happens when it lets one down."""

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from taskcell.core.errors import RunFailure
from taskcell.core.events.caching import CacheMissed
from taskcell.core.journal import Journal
from taskcell.core.reasons import ReasonCode
from taskcell.delivery.workbench import Change
from taskcell.run.caching.inputs import Inputs
from taskcell.run.oversight.halt import Halt

_T = TypeVar("_T")
_FAULTS = (ReasonCode.SETUP_FAILED, ReasonCode.VM_FAILED)


@dataclass(frozen=True)
class Layer:
    disk: Path
    pack: Path  # what it lacks of the base's history
    environment: Mapping[str, str]  # for setup, so that its clients use what is there
    inputs: Inputs
    condemn: Callable[[RunFailure], None]  # keeps later runs from it


@dataclass
class _Trial:
    """One VM's way through setup."""

    on_layer: bool = False  # it came from the layer, and is not yet set up
    on_base: bool = False
    is_retry: bool = False
    suspicion: RunFailure | None = None


_trial: ContextVar[_Trial | None] = ContextVar("trial", default=None)


class Layers:
    """One run's. Each `falling_back` is about a VM of its own, so several may be set up at once."""

    def __init__(self, journal: Journal, halt: Halt) -> None:
        self.layer: Layer | None = None
        self._journal = journal
        self._halt = halt

    @property
    def on_trial(self) -> bool:
        """Whether a failure of this VM's setup may be the layer's fault."""
        return _current().on_layer

    async def choose(self, change: Change | None) -> Layer | None:
        """For a VM that is about to start. A dependency that a change removes must not be found installed."""
        trial = _current()
        layer = None if trial.is_retry else self.layer
        if layer and change and (path := layer.inputs.touched_by(change)):
            await self._journal.append(CacheMissed(why=f"the change touches {path}"))
            layer = None
        trial.on_layer, trial.on_base = layer is not None, change is None
        return layer

    def set_up(self) -> None:
        """This VM's setup has passed. If the base's had failed on the layer, the layer is at fault."""
        trial = _current()
        if self.layer and trial.suspicion:
            self.layer.condemn(trial.suspicion)
            self.layer = None
        trial.on_layer, trial.is_retry, trial.suspicion = False, False, None

    async def falling_back(self, attempt: Callable[[], Awaitable[_T]]) -> _T:
        """If its VM came from the layer and could not be set up, it is made again without one."""
        outer = _trial.set(trial := _Trial())
        try:
            try:
                return await attempt()
            except RunFailure as fault:
                if self._halt.reason or not (trial.on_layer and fault.reason.code in _FAULTS):
                    raise
                trial.is_retry, trial.suspicion = True, fault if trial.on_base else None
            await self._journal.append(CacheMissed(why="setup failed on it, so it runs again from nothing"))
            return await attempt()
        finally:
            _trial.reset(outer)


def _current() -> _Trial:
    """A VM that is started outside `falling_back` gets no second go, so nothing is kept about it."""
    return _trial.get() or _Trial()
