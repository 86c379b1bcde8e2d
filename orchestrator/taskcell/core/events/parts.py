"""A commit's submodules and LFS content, which the host fetches for its guests."""

from taskcell.core.events.base import Event
from taskcell.core.text import one_line
from taskcell.core.units import format_size


class PartsRequested(Event):
    """Durable before the host connects."""

    type = "parts.requested"
    url: str  # with no login or query

    def describe(self) -> str:
        return f"fetching submodules or LFS content from {one_line(self.url)}"


class PartsGathered(Event):
    """What every VM of that commit gets."""

    type = "parts.gathered"
    headline = True
    commit: str
    submodules: int
    lfs_files: int
    lfs_downloaded: int  # bytes
    missing: int

    def describe(self) -> str:
        downloaded = f" ({format_size(self.lfs_downloaded)} downloaded)" if self.lfs_downloaded else ""
        missing = f", missing: {self.missing}" if self.missing else ""
        counts = f"submodules: {self.submodules}, LFS files: {self.lfs_files}{downloaded}{missing}"
        return f"{self.commit[:12]} has {counts}"
