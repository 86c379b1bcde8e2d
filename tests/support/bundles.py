"""Bundles made by the real writer, and the means to break them as someone with the key could."""

import base64
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import JsonValue

from taskcell.core.events.base import Event
from taskcell.core.events.lifecycle import ChangeTaken, CheckFinished, Notice, RunEnded, RunStarted
from taskcell.core.principal import Principal
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.result import CommandResult, Isolation, Outcome, TokenUse
from taskcell.core.task import Base, TaskSpec
from taskcell.proof import BundleWriter, Checkpoint, Delivery, Log, Seal, Signer, Verdict
from taskcell.proof.dsse import Envelope
from taskcell.proof.merkle import Tree

SIGNER = Signer(Ed25519PrivateKey.generate())
STRANGER = Signer(Ed25519PrivateKey.generate())
ORIGIN = "taskcell/t1-1"
BASE, COMMIT, TREE = "a" * 40, "b" * 40, "c" * 40
CHECK = "python3 -m pytest -q"
ISOLATION = Isolation(name="qemu-emulated", enforcement="partial", why="no KVM")
PATCH = "diff --git a/sum.py b/sum.py\n--- a/sum.py\n+++ b/sum.py\n@@ -1 +1 @@\n-a - b\n+a + b\n"


class Anything(Event):
    type = "test.anything"
    value: JsonValue


async def make_bundle(
    folder, *, exit_code=0, text="all is well", report=None, patch=PATCH, events=(), work=None
):
    """A run with one check. `text` is its prompt, a notice, the check's output and any reason's message.

    `work` is awaited with the log, in the agent's place.
    """
    log = await Log.create(folder, ORIGIN, SIGNER)
    writer = BundleWriter(folder, log, SIGNER)
    names = {"task": "t1", "run": "t1-1", "project": "default", "isolation": ISOLATION}
    spec = TaskSpec(prompt="fix it", repo="/repo", check=(CHECK,)).model_copy(update={"prompt": text})
    principal = Principal(name="local", kind="person")
    base = Base(repository="/repo", commit=BASE)
    await log.append(RunStarted(**names, principal=principal, spec=spec, base=base, policy={}))
    for event in (Notice(message=text), *events):
        await log.append(event)
    if work:
        await work(log)
    if report is None:
        outcome, subject = Outcome.PR, {"commit": COMMIT, "tree": TREE}
        await log.append(ChangeTaken(**subject, files=1, insertions=1, deletions=1))
        await writer.add("change.patch", patch.encode())
    else:
        outcome, subject = Outcome.REPORT, {"report_sha256": hashlib.sha256(report.encode()).hexdigest()}
        await writer.add("report.md", report.encode())
    output = await log.put_blob(text.encode(errors="surrogatepass"))
    result = CommandResult(command=CHECK, exit_code=exit_code, seconds=1.5, output=output)
    await log.append(CheckFinished(role="check", result=result, commit=subject.get("commit", BASE)))
    ending = {"outcome": outcome, "reasons": ()}
    if exit_code:
        reason = Reason(code=ReasonCode.CHECKS_FAILED, message=text)
        ending = {"outcome": Outcome.NEEDS_REVIEW, "reasons": (reason,)}
    checks = {"checks": (CHECK,), "results": (result,)}
    await writer.sign_verdict(Verdict(**names, **subject, **ending, **checks, repository="/repo", base=BASE))
    await log.append(RunEnded(**ending))
    delivery = Delivery(branch="taskcell/t1") if ending["outcome"] is Outcome.PR else None
    await writer.seal(Seal(**ending, delivery=delivery, tokens=TokenUse(input=1200, output=30)))
    return Forger(folder)


@dataclass
class Forger:
    folder: Path

    def statement(self, name):
        return json.loads(base64.b64decode(json.loads((self.folder / name).read_bytes())["payload"]))

    def sign(self, name, statement, signer=SIGNER):
        (self.folder / name).write_bytes(bytes(Envelope.sign(json.dumps(statement).encode(), signer)))

    def claim(self, name, **fields):
        statement = self.statement(name)
        statement["predicate"] |= fields
        self.sign(name, statement)
        self.reseal()

    def reseal(self):
        """List the files as they are now, so that only the later steps can find a flaw."""
        statement = self.statement("attestation.json")
        statement["subject"] = [
            {"name": str(path.relative_to(self.folder)), "digest": {"sha256": _digest(path)}}
            for path in self.folder.rglob("*")
            if path.is_file() and path.name != "attestation.json"
        ]
        self.sign("attestation.json", statement)

    def edit_log(self, edit):
        path = self.folder / "log.jsonl"
        path.write_bytes(b"".join(edit(path.read_bytes().splitlines(keepends=True))))

    def replace_in_log(self, old, new):
        self.edit_log(lambda lines: [line.replace(old, new) for line in lines])

    def checkpoint(self, size=None, origin=ORIGIN, signer=SIGNER):
        tree = Tree()
        for line in (self.folder / "log.jsonl").read_bytes().splitlines()[:size]:
            tree.append(line)
        return Checkpoint.sign(origin, tree.size, tree.root, signer).note

    def sign_checkpoint(self, **how):
        (self.folder / "checkpoint").write_bytes(self.checkpoint(**how).encode())
        self.reseal()

    def sign_history(self):
        self.sign_checkpoint()
        self.claim("verdict.json", checkpoint=self.checkpoint(size=-1))


def _digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()
