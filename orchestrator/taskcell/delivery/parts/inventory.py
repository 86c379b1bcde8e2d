"""What the host has of one commit's parts, and what it lacks. Paths are from the top of the work tree."""

from dataclasses import dataclass, field
from typing import Literal

from taskcell.delivery.parts.declared import Link
from taskcell.delivery.parts.store import Pointer
from taskcell.delivery.workbench import Workbench

TOP = ""
SUBMODULE_LIMIT = 200
DEPTH_LIMIT = 8


@dataclass(frozen=True)
class Submodule:
    path: str
    parent: str
    link: Link
    url: str  # with no login; empty if it has none that works in a guest
    bench: Workbench | None  # None if it is not to be had


@dataclass(frozen=True)
class Gap:
    kind: Literal["submodule", "lfs", "unknown"]
    path: str
    wanted: str  # a hash
    why: str = field(compare=False)


@dataclass
class Inventory:
    submodules: list[Submodule] = field(default_factory=list)  # each after its parent
    # For each repository that uses LFS, by its path: the files whose content is here, by their path in it.
    lfs: dict[str, dict[str, Pointer]] = field(default_factory=dict)
    plain: list[str] = field(default_factory=list)  # LFS tracks them, and git has their content
    gaps: list[Gap] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.submodules or self.lfs or self.gaps)

    @property
    def pointers(self) -> set[Pointer]:
        return {pointer for files in self.lfs.values() for pointer in files.values()}
