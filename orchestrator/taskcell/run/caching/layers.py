"""Which of a run's VMs start from the setup layer, and what happens when it lets one down."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from taskcell.core.errors import RunFailure
from taskcell.core.events.caching import CacheMissed
from taskcell.core.journal import Journal
from taskcell.core.reasons import ReasonCode
from taskcell.delivery.workbench import Change
from taskcell.run.caching.inputs import Inputs

_T = TypeVar("_T")
_FAULTS = (ReasonCode.SETUP_FAILED, ReasonCode.VM_FAILED)


@dataclass(frozen=True)
class Layer:
    disk: Path
    pack: Path  # what it lacks of the base's history
    environment: Mapping[str, str]  # for setup, so that its clients use what is there
    inputs: Inputs
    condemn: Callable[[RunFailure], None]  # keeps later runs from it


class Layers:
    """One run's. Its VMs are set up one at a time."""

    def __init__(self, journal: Journal) -> None:
        self.layer: Layer | None = None
        self._journal = journal
        self._started = 0
        self._on_trial = False  # the latest VM came from the layer, and is not yet set up
        self._on_base = False
        self._retrying = False
        self._suspicion: RunFailure | None = None

    @property
    def on_trial(self) -> bool:
        """Whether a failure of the latest VM's setup may be the layer's fault."""
        return self._on_trial

    async def choose(self, change: Change | None) -> Layer | None:
        """For a VM that is about to start. A dependency that a change removes must not be found installed."""
        layer = None if self._retrying else self.layer
        if layer and change and (path := layer.inputs.touched_by(change)):
            await self._journal.append(CacheMissed(why=f"the change touches {path}"))
            layer = None
        self._started += 1
        self._on_trial, self._on_base = layer is not None, change is None
        return layer

    def set_up(self) -> None:
        """The latest VM's setup has passed. If the base's had failed on the layer, the layer is at fault."""
        if self.layer and self._suspicion:
            self.layer.condemn(self._suspicion)
            self.layer = None
        self._on_trial, self._retrying, self._suspicion = False, False, None

    async def falling_back(self, attempt: Callable[[], Awaitable[_T]]) -> _T:
        """If its first VM came from the layer and could not be set up, it is made again without one."""
        first = self._started + 1
        try:
            return await attempt()
        except RunFailure as fault:
            if not (self._on_trial and self._started == first and fault.reason.code in _FAULTS):
                raise
            self._retrying, self._suspicion = True, fault if self._on_base else None
        await self._journal.append(CacheMissed(why="setup failed on it, so it runs again from nothing"))
        try:
            return await attempt()
        finally:
            self._retrying, self._suspicion = False, None
