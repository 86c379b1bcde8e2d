"""A home's keys over time. Every call reads the disk, so a rotation needs no restart.

    signing.pem      the current private key
    runs/RUN.pem     a copy for each run that has begun and is not yet sealed
    public/ID.pem    the public half of each key that a rotation has touched

A retired private key exists only as the copies of its runs, so it goes with the last of them.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from taskcell.core.errors import BadInput, TaskcellError
from taskcell.proof.files import sync_path, write_durably
from taskcell.proof.keys import KEY_FILE, PublicKey, Signer


@dataclass(frozen=True)
class Keyring:
    folder: Path

    def current(self) -> Signer:
        return Signer.load_or_create(self.folder)

    def public_keys(self) -> tuple[PublicKey, ...]:
        """The current one first. None are made: a new home has none."""
        current = Signer.load(self.folder)
        keys = [current.public_key] if current else []
        with self._disk():
            for path in sorted(self.folder.glob("public/*.pem")):
                try:
                    keys.append(PublicKey.from_pem(path.read_bytes()))
                except BadInput:
                    raise TaskcellError(f"{path} is not a public key; restore it, or remove it") from None
        return tuple(dict.fromkeys(keys))

    def rotate(self) -> Signer:
        """The public halves are stored first, so neither a crash nor a rival rotation can lose one."""
        old, new = self.current(), Signer.generate()
        with self._disk():
            for key in (old.public_key, new.public_key):
                write_durably(self._within("public") / f"{key.id}.pem", key.pem)
            new.save(self.folder / KEY_FILE, replace=True)
        return new

    def hold(self, run: str) -> Signer:
        """The key that was current at the first such call for this run, even across a crash."""
        path = self.folder / "runs" / f"{run}.pem"
        if not os.path.lexists(path):
            signer = self.current()
            with self._disk(), suppress(FileExistsError):
                self._within("runs")
                signer.save(path, replace=False)
        return Signer.read(path)

    def release(self, run: str) -> None:
        """Call it when the run will sign nothing more. It never fails a run that has already ended."""
        with suppress(OSError):
            (self.folder / "runs" / f"{run}.pem").unlink()

    def _within(self, name: str) -> Path:
        with suppress(FileExistsError):
            (self.folder / name).mkdir(mode=0o700)
            sync_path(self.folder)
        return self.folder / name

    @contextmanager
    def _disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TaskcellError(
                f"cannot use the keys in {self.folder}: {error.strerror}; check that disk and their owner"
            ) from error
