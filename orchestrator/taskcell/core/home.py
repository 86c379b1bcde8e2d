"""Where taskcell keeps things. A home holds state and keys; several homes may share one cache."""

import os
from dataclasses import dataclass
from pathlib import Path


def _folder(variable: str, xdg_variable: str, xdg_default: str) -> Path:
    if chosen := os.environ.get(variable):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get(xdg_variable) or Path.home() / xdg_default).absolute() / "taskcell"


@dataclass(frozen=True)
class Home:
    root: Path
    cache: Path

    @classmethod
    def from_environment(cls) -> "Home":
        return cls(
            root=_folder("TASKCELL_HOME", "XDG_STATE_HOME", ".local/state"),
            cache=_folder("TASKCELL_CACHE", "XDG_CACHE_HOME", ".cache"),
        )

    @property
    def keys(self) -> Path:
        return self.root / "keys"

    @property
    def fleet_settings(self) -> Path:
        """Only a fleet's node has this file."""
        return self.root / "fleet.yaml"

    @property
    def vms(self) -> Path:
        """A folder for each live VM, made before the VM and removed after it."""
        return self.root / "vms"

    @property
    def bundles(self) -> Path:
        return self.root / "bundles"

    @property
    def work(self) -> Path:
        """What runs need only while they last."""
        return self.root / "work"

    @property
    def staging(self) -> Path:
        """A claimed folder for each transfer that is under way."""
        return self.root / "staging"

    def bundle(self, run: str) -> Path:
        """A run's log grows here, and the folder is its bundle once sealed."""
        return self.bundles / run

    def workbench(self, run: str) -> Path:
        """The host's own git objects for a run, removed when it ends."""
        return self.work / run
