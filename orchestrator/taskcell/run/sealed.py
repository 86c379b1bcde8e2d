"""An ended run's bundle, verified, for another run to build on."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from taskcell.core.errors import Conflict, RunFailure
from taskcell.core.events import event_of
from taskcell.core.events.base import Event
from taskcell.core.reasons import ReasonCode
from taskcell.core.text import one_line
from taskcell.delivery.git import GitError
from taskcell.delivery.workbench import Change, Workbench
from taskcell.proof import Seal, Verdict, read_blob, read_entries, verify
from taskcell.proof.files import file_digest
from taskcell.proof.layout import ATTESTATION, CHANGE

TURNS = "turns.bundle"


@dataclass(frozen=True)
class SealedRun:
    folder: Path
    verdict: Verdict
    seal: Seal
    seal_sha256: str

    @classmethod
    def verified(cls, folder: Path, trusted: bytes, project: str, run: str) -> Self:
        """Blocks. Raises `Conflict`."""
        if not (folder / ATTESTATION).is_file():
            raise Conflict(f"run {run} has no sealed bundle: it was removed, or the task's result says why")
        found = verify(folder, trusted)
        if not (found.trusted and found.verdict and found.seal):
            fault = one_line(found.faults[0], 600)
            raise Conflict(f"the bundle of run {run} does not verify ({fault}); restore it from a backup")
        if (found.verdict.project, found.verdict.run) != (project, run):
            raise Conflict(f"another run's bundle is stored as that of run {run}; restore it from a backup")
        return cls(folder, found.verdict, found.seal, file_digest(folder / ATTESTATION))

    def events(self, types: Collection[str]) -> Iterator[Event | None]:
        """Blocks."""
        return map(event_of, read_entries(self.folder, types=types))

    def blob(self, digest: str) -> bytes:
        """Blocks."""
        return read_blob(self.folder, digest)

    async def adopt(self, workbench: Workbench, commit: str | None = None) -> Change | None:
        """Brings the commits of all its turns to a workbench with the same base. Raises `RunFailure`.

        Returns the change of that commit, or else of its verdict's.
        """
        commit = commit or self.verdict.commit
        try:
            for name in (CHANGE, TURNS):
                if (self.folder / name).is_file():
                    await workbench.git.run("bundle", "unbundle", str(self.folder / name))
            return await workbench.adopt(commit) if commit else None
        except GitError as error:
            message = f"The change of run {self.verdict.run} could not be read from its bundle ({error})."
            raise RunFailure(ReasonCode.SETUP_FAILED, f"{message} Submit the task afresh.") from None
