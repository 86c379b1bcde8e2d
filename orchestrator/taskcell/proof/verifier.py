"""Checks a bundle offline, in the steps that docs/bundle.md numbers.

Steps 1 to 4 check stored bytes against signatures. Only when they all hold do steps 5 and 6 read what
the log says. The log is streamed, so memory does not grow with it.
"""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from taskcell.core.errors import BadInput, NotFound
from taskcell.core.text import one_line
from taskcell.proof.archive import BadArchive, unpack
from taskcell.proof.blobs import References
from taskcell.proof.checkpoint import Checkpoint
from taskcell.proof.claims import seal_faults, verdict_faults
from taskcell.proof.dsse import Envelope
from taskcell.proof.entries import claimed_seq, lines, parse_line
from taskcell.proof.files import file_digest, list_files, read_bounded
from taskcell.proof.keys import PublicKey, parse_keys
from taskcell.proof.layout import ATTESTATION, BLOBS, CHECKPOINT, LOG, MAX_LINE, REPORT, VERDICT, Fault
from taskcell.proof.merkle import Tree
from taskcell.proof.statements import (
    Seal,
    SealPredicate,
    Statement,
    Subject,
    Verdict,
    VerdictPredicate,
    parse_statement,
)
from taskcell.proof.stored import read_envelope
from taskcell.proof.testimony import Testimony
from taskcell.proof.trust import signer_of
from taskcell.proof.verification import Gap, Remarks, Verification

_Keys = Sequence[PublicKey] | None
_Signed = TypeVar("_Signed", VerdictPredicate, SealPredicate)
_OUTSIDE = Gap.EXPECT, Gap.REPO, Gap.ANCHOR, Gap.RECHECK


def verify(path: Path, key_pem: bytes | None = None) -> Verification:
    """`path` is a bundle's folder or archive. `key_pem` has one or more keys, from outside the bundle."""
    keys = None if key_pem is None else parse_keys(key_pem)
    try:
        with unpacked(path) as folder:
            return _Verifier(folder, keys).run()
    except BadArchive as error:
        return Verification.failed(Remarks(faults=[str(error)]))


def verify_verdict(content: bytes, key_pem: bytes | None = None) -> Verification:
    """A `verdict.json` with no bundle around it, as it is published for CI."""
    keys, remarks = None if key_pem is None else parse_keys(key_pem), Remarks()
    try:
        envelope = Envelope.parse(content, VERDICT)
        key, statement = _open(envelope, VerdictPredicate, VERDICT, keys)
        _checkpoint_of(statement, key)
    except Fault as fault:
        return Verification.failed(Remarks(faults=[str(fault)]))
    verdict = Verdict.model_validate(dict(statement.predicate), extra="ignore")
    remarks.checked.append(_signed("verdict", key, keys))
    remarks.record(list(verdict_faults(verdict)), f"its results bear out its outcome: {verdict.outcome}")
    if remarks.faults:
        return Verification.failed(remarks)
    return Verification(
        ok=True,
        trusted=keys is not None,
        checked=tuple(remarks.checked),
        unchecked=(*([] if keys else [Gap.SIGNER]), Gap.BUNDLE, *_OUTSIDE),
        key_id=key.id,
        verdict=verdict,
    )


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The folder of a bundle that may be an archive. Raises `BadArchive`."""
    if path.is_dir():
        yield path
    elif path.is_file():
        with tempfile.TemporaryDirectory(prefix="taskcell-verify-") as folder:
            unpack(path, Path(folder))
            yield Path(folder)
    else:
        raise NotFound(f"there is no bundle at {path}; give a bundle's folder or archive, or a {VERDICT}")


def _open(
    envelope: Envelope, kind: type[_Signed], name: str, keys: _Keys
) -> tuple[PublicKey, Statement[_Signed]]:
    if keys is not None:
        return signer_of(envelope, keys, name), parse_statement(envelope.payload, kind, name)
    statement = parse_statement(envelope.payload, kind, name)
    try:
        key = PublicKey.from_pem((statement.predicate.public_key or "").encode())
    except BadInput:
        raise Fault(f"{name} names no usable public key") from None
    if not envelope.signed_by(key):
        raise Fault(f"{name} has no valid signature by the key that it names: it was changed")
    return key, statement


def _signed(noun: str, key: PublicKey, keys: _Keys) -> str:
    if keys is None:
        return f"the {noun} is consistent with the key that it names itself, {key.id[:16]}"
    return f"the {noun} is signed by the trusted key {key.id[:16]}"


def _checkpoint_of(statement: Statement[VerdictPredicate], key: PublicKey) -> Checkpoint:
    subjects, verdict = statement
    if subjects != verdict.subjects:
        raise Fault(f"the subject of {VERDICT} is not the commit or report that its predicate names")
    return Checkpoint.verify(verdict.checkpoint.encode(), key, "the verdict's checkpoint")


class _Verifier:
    def __init__(self, folder: Path, keys: _Keys) -> None:
        self._folder = folder
        self._keys = keys
        self._remarks = Remarks()

    def run(self) -> Verification:
        try:
            return self._steps()
        except Fault as fault:
            self._remarks.faults.append(str(fault))
        except OSError as error:
            self._remarks.faults.append(f"cannot read {one_line(str(error.filename))}: {error.strerror}")
        return Verification.failed(self._remarks)

    def _steps(self) -> Verification:
        if not os.path.lexists(self._folder / ATTESTATION):
            raise Fault(f"{ATTESTATION} is missing: this is not a bundle, or its run was never sealed")
        names = set(list_files(self._folder))
        # 1. The seal is signed by the key.
        key, (subjects, seal) = self._open_seal()
        # 2. The files are exactly those that the seal lists.
        digests = self._check_files(names, subjects)
        if not {LOG, CHECKPOINT, VERDICT} <= names:
            return Verification.failed(self._remarks)
        # 3. The verdict and both checkpoints are signed by the same key.
        verdict, early, final = self._open_verdict_and_checkpoints(key)
        # 4. The log's lines give both checkpoints' roots.
        self._check_tree(early, final)
        if self._remarks.faults:
            return Verification.failed(self._remarks)
        # 5. Each line is the next entry, and each blob that it refers to is there.
        testimony = Testimony(verdict, early.size, seal)
        self._read_entries(References(self._folder, seal.blob_fields, names), testimony)
        # 6. The verdict, the seal and the log agree.
        faults = [*seal_faults(verdict, seal), *verdict_faults(verdict), *testimony.faults()]
        if verdict.report_sha256 not in (None, digests.get(REPORT)):
            faults.append(f"{REPORT} is not the report that the verdict names")
        self._remarks.record(
            faults, f"the verdict, the seal and the log agree on the outcome: {seal.outcome}"
        )
        if self._remarks.faults:
            return Verification.failed(self._remarks)
        return Verification(
            ok=True,
            trusted=self._keys is not None,
            checked=tuple(self._remarks.checked),
            unchecked=(
                *([] if self._keys else [Gap.SIGNER]),
                *([] if seal.complete else [Gap.ENDING]),
                *_OUTSIDE,
            ),
            key_id=key.id,
            entries=final.size,
            verdict=Verdict.model_validate(dict(verdict), extra="ignore"),
            seal=Seal.model_validate(dict(seal), extra="ignore"),
        )

    def _open_seal(self) -> tuple[PublicKey, Statement[SealPredicate]]:
        envelope = read_envelope(self._folder / ATTESTATION)
        key, statement = _open(envelope, SealPredicate, ATTESTATION, self._keys)
        self._remarks.checked.append(_signed("seal", key, self._keys))
        return key, statement

    def _check_files(self, names: set[str], subjects: list[Subject]) -> dict[str, str | None]:
        sealed = {subject.name: subject.digest.get("sha256") for subject in subjects}
        present = names - {ATTESTATION}
        wanted = sealed.keys() | {LOG, CHECKPOINT, VERDICT}
        faults = [f"{one_line(name)} is missing" for name in sorted(wanted - present)]
        if len(sealed) != len(subjects):
            faults.append("the seal lists a file twice")
        for name in sorted(present):
            if name not in sealed:
                faults.append(f"{name} was added: the seal does not list it")
            elif file_digest(f"{self._folder}/{name}") != sealed[name]:
                faults.append(f"{name} was changed: its SHA-256 is not the sealed one")
            elif name.startswith(f"{BLOBS}/") and name != f"{BLOBS}/{sealed[name]}":
                faults.append(f"{name} is not named for its content")
        self._remarks.record(faults, f"all {len(sealed)} files match the seal, and there are no others")
        return sealed

    def _open_verdict_and_checkpoints(
        self, key: PublicKey
    ) -> tuple[VerdictPredicate, Checkpoint, Checkpoint]:
        _, statement = _open(read_envelope(self._folder / VERDICT), VerdictPredicate, VERDICT, [key])
        early = _checkpoint_of(statement, key)
        final = Checkpoint.verify(read_bounded(self._folder / CHECKPOINT, MAX_LINE), key, CHECKPOINT)
        if early.origin != final.origin:
            raise Fault("the verdict's checkpoint is of another log: the origins differ")
        self._remarks.checked.append("the verdict and the checkpoints are signed by the same key")
        return statement.predicate, early, final

    def _check_tree(self, early: Checkpoint, final: Checkpoint) -> None:
        tree = Tree()
        early_root = tree.root if early.size == 0 else None
        with (self._folder / LOG).open("rb") as file:
            for line in lines(file):
                if not line.endswith(b"\n"):
                    raise Fault(f"line {tree.size + 1} of {LOG} is cut short or too long")
                tree.append(line[:-1])
                if tree.size == early.size:
                    early_root = tree.root
        if tree.size != final.size:
            raise Fault(
                f"{LOG} has {tree.size} entries, but the checkpoint covers {final.size}{self._disorder()}"
            )
        if tree.root != final.root:
            raise Fault(f"{LOG} does not give the checkpoint's root{self._disorder() or ': it was edited'}")
        if early_root != early.root:
            raise Fault("the verdict's checkpoint is not a prefix of the log: history was rewritten")
        self._remarks.checked.append(
            f"the log's {final.size} entries give the checkpoint's root, and the first {early.size} "
            "give the verdict's"
        )

    def _disorder(self) -> str:
        """Only to word a fault that is already certain."""
        with (self._folder / LOG).open("rb") as file:
            for seq, line in enumerate(lines(file)):
                if (found := claimed_seq(line)) not in (seq, None):
                    return f": entry {found} stands where entry {seq} belongs"
        return ""

    def _read_entries(self, references: References, testimony: Testimony) -> None:
        with (self._folder / LOG).open("rb") as file:
            for seq, line in enumerate(lines(file)):
                try:
                    entry = parse_line(self._folder, line)
                except ValueError:
                    raise Fault(f"line {seq + 1} of {LOG} is not an entry") from None
                if entry.seq != seq:
                    raise Fault(f"line {seq + 1} of {LOG} has seq {entry.seq} instead of {seq}")
                references.check(entry)
                testimony.hear(entry)
        self._remarks.checked.append("the entries are well formed and in order, and their blobs are there")
