"""The places that may have one repository's parts."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from taskcell.core.errors import BadInput
from taskcell.core.remote import Remote, is_upload, is_url
from taskcell.core.task import Base
from taskcell.delivery.git import GitError
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.parts.clones import Clone

ENCLOSED = "refs/taskcell/parts/"  # in an upload: each submodule's commit under its own name, and this:
ENCLOSED_LFS = f"{ENCLOSED}lfs"  # a commit whose tree is laid out as a store


@dataclass(frozen=True)
class Sources:
    """They are tried in this order."""

    clones: tuple[Clone, ...] = ()
    upload: Path | None = None
    remote: Remote | None = None

    @classmethod
    async def of(cls, base: Base, upload: Path | None) -> "Sources":
        if is_upload(base.repository) or not base.repository:
            return cls(upload=upload)
        remote = Remote.parse(base.repository) if is_url(base.repository) else None
        clones: tuple[Clone, ...] = ()
        if path := base.checkout if remote else base.repository:
            with suppress(GitError, BadInput):  # it has gone, or has no origin
                clones = (await Clone.at(Path(path)),)
                remote = remote or await LocalRepository(Path(path)).origin()
        return cls(clones, remote=remote)

    @property
    def is_local(self) -> bool:
        """Then the submitter can add what is missing to their own clone."""
        return bool(self.clones or self.upload)
