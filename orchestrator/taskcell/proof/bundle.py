"""Turns a run's folder into its bundle: the run's files, then the verdict, then the seal."""

import asyncio
import threading
from collections.abc import Callable
from pathlib import Path

from taskcell.core.errors import Conflict, LogUnavailable
from taskcell.proof.blobs import declared_blob_fields
from taskcell.proof.checkpoint import Checkpoint
from taskcell.proof.dsse import Envelope
from taskcell.proof.files import file_digest, list_files, write_durably
from taskcell.proof.keys import Signer
from taskcell.proof.layout import ATTESTATION, BLOBS, CHECKPOINT, FILE_NAME, LOG, SUMMARY, VERDICT
from taskcell.proof.log import Log
from taskcell.proof.statements import (
    Seal,
    SealPredicate,
    Subject,
    Verdict,
    VerdictPredicate,
    encode_statement,
)
from taskcell.proof.stored import read_verdict
from taskcell.proof.summary import render_summary

_RESERVED = {ATTESTATION, BLOBS, CHECKPOINT, LOG, SUMMARY, VERDICT}


class BundleWriter:
    """Each method returns once its files are durable, and raises `LogUnavailable` if they cannot be."""

    def __init__(self, folder: Path, log: Log, signer: Signer) -> None:
        self._folder = folder
        self._log = log
        self._signer = signer
        # A cancelled call's thread runs on, and must not write while the seal lists the files.
        self._writing = threading.Lock()

    async def add(self, name: str, content: bytes | Path) -> None:
        if name in _RESERVED or "/" in name or not FILE_NAME.fullmatch(name):
            raise ValueError(f"{name!r} cannot be added to a bundle")
        await self._write(lambda: write_durably(self._folder / name, content))

    async def sign_verdict(self, verdict: Verdict) -> None:
        """Only once for a run, since the first verdict may have been published."""
        checkpoint = await self._log.checkpoint()
        key = self._signer.public_pem.decode()
        predicate = VerdictPredicate(**dict(verdict), checkpoint=checkpoint.note, public_key=key)
        await self._write(lambda: self._sign(VERDICT, verdict.subjects, predicate))

    async def seal(self, seal: Seal) -> None:
        """Closes the log. The attestation is written last, so a folder that has one is a whole bundle."""
        await self._log.close()
        checkpoint = await self._log.checkpoint()
        if self._log.failure is not None:
            seal = seal.model_copy(update={"complete": False})
        await self._write(lambda: self._seal(seal, checkpoint))

    def _seal(self, seal: Seal, checkpoint: Checkpoint) -> None:
        folder = self._folder
        verdict = read_verdict(folder)
        if verdict is None:
            raise Conflict(f"{folder} has no verdict; sign one before sealing")
        write_durably(folder / CHECKPOINT, checkpoint.note.encode())
        page = render_summary(folder, verdict, seal, checkpoint, self._signer.key_id)
        write_durably(folder / SUMMARY, page.encode())
        subjects = [Subject(name, {"sha256": file_digest(f"{folder}/{name}")}) for name in list_files(folder)]
        predicate = SealPredicate(
            **dict(seal), public_key=self._signer.public_pem.decode(), blob_fields=declared_blob_fields()
        )
        self._sign(ATTESTATION, subjects, predicate)

    def _sign(self, name: str, subjects: list[Subject], predicate: VerdictPredicate | SealPredicate) -> None:
        if (self._folder / name).exists():
            raise Conflict(f"{self._folder / name} is already signed, and cannot be replaced")
        envelope = Envelope.sign(encode_statement(subjects, predicate), self._signer)
        write_durably(self._folder / name, bytes(envelope))

    async def _write(self, step: Callable[[], None]) -> None:
        def alone() -> None:
            with self._writing:
                if (self._folder / ATTESTATION).exists():
                    raise Conflict(f"the bundle in {self._folder} is sealed, and cannot be changed")
                step()

        try:
            await asyncio.to_thread(alone)
        except OSError as error:
            raise LogUnavailable(
                f"the host could not write the run's bundle ({error.strerror}); free or repair its disk"
            ) from error
