"""`taskcell verify`. It loads the client only to ask a server, and never the server or the VM code."""

import asyncio
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from taskcell.core.documents import read_document
from taskcell.core.errors import BadInput
from taskcell.core.result import Outcome
from taskcell.core.text import one_line
from taskcell.delivery.commit_proof import Clone
from taskcell.delivery.published import Kind, read_published
from taskcell.policy.document import Policy
from taskcell.proof import Seal, Verdict, Verification, verify_verdict
from taskcell.proof import verify as verify_bundle
from taskcell.proof.archive import BadArchive
from taskcell.proof.expectations import Expectations, hold_to, read_expectations
from taskcell.proof.keys import parse_keys
from taskcell.proof.layout import Fault
from taskcell.proof.stored import named_key, read_lone_envelope
from taskcell.proof.trust import read_keys
from taskcell.proof.verification import Gap, Remarks
from taskcell.proof.verifier import unpacked
from taskcell_api.cli.evidence.signers import KeySource, usual_keys
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.terminal import Terminal

_NEEDS = {
    "commit": "repo",
    "expect": "repo",
    "recheck": "repo",
    "anchor": "bundle",
    "image": "recheck",
    "policy": "recheck",
    "allow": "recheck",
}
_KEYS = {"home": "this home's own key", "fleet": "a key that the fleet publishes"}


def verify(arguments: Namespace, terminal: Terminal) -> Exit:
    _require_sense(arguments)
    source: KeySource = "home"
    try:
        inquiry = _Inquiry(arguments, terminal)
        verification, source = inquiry.run(), inquiry.source
    except (Fault, BadArchive) as fault:
        verification = Verification.failed(Remarks(faults=[str(fault)]))
    print_verification(verification, terminal, source)
    if verification.verdict:
        terminal.say()
        claims = _claims(verification.verdict, verification.seal)
        terminal.table([(name, one_line(value, 400)) for name, value in claims], "  ")
    terminal.answer(verification_json(verification, source))
    return Exit.OK if verification.ok else Exit.ERROR


def verification_json(verification: Verification, source: KeySource) -> dict[str, object]:
    trusted = source if verification.trusted else None
    return {"status": verification.status, "key_source": trusted, **verification.model_dump(mode="json")}


def print_verification(verification: Verification, terminal: Terminal, source: KeySource) -> None:
    if verification.trusted:
        noun = "bundle" if verification.seal else "verdict"
        key = _KEYS.get(source, "a key that you gave")
        terminal.say(f"Verified: the {noun} is intact, and signed by {key}.", "good")
    elif verification.ok:
        terminal.say("Consistent only: its parts agree, but no key that you trust signed it.", "warning")
    else:
        terminal.say("FAILED: do not rely on this proof.", "bad")
    groups = (
        ("fault", verification.faults),
        ("ok", verification.checked),
        ("not checked", verification.unchecked),
    )
    terminal.table([(label, one_line(line, 600)) for label, lines in groups for line in lines], "  ")


def _require_sense(arguments: Namespace) -> None:
    for flag, needed in _NEEDS.items():
        if getattr(arguments, flag) not in (None, False) and not getattr(arguments, needed):
            raise BadInput(f"--{flag} needs {'a BUNDLE' if needed == 'bundle' else '--' + needed}; add it")
    if not (arguments.bundle or arguments.repo):
        raise BadInput("give a BUNDLE, or --repo PATH to find a commit's published verdict")
    if arguments.expect and arguments.key:
        raise BadInput("the expect file names the signers; leave out --key")


class _Inquiry:
    """Reads all of its input first, then takes each step only if those before it held."""

    def __init__(self, arguments: Namespace, terminal: Terminal) -> None:
        self._arguments = arguments
        self._terminal = terminal
        self.source: KeySource = "--expect" if arguments.expect else "--key"
        self._expected: Expectations | None = None
        self._keys = read_keys(arguments.key) if arguments.key else None
        if arguments.expect:
            self._expected, self._keys = read_expectations(arguments.expect)
        policy = read_document(Policy, arguments.policy) if arguments.policy else Policy()
        self._policy = policy.allowing(arguments.allow or ())
        self._commit: str | None = None
        # A gate must never let the proof choose the commit.
        if arguments.commit or arguments.expect or not arguments.bundle:
            self._commit = asyncio.run(Clone(arguments.repo).resolve(arguments.commit or "HEAD"))

    def run(self) -> Verification:
        path: Path | None = self._arguments.bundle
        with ExitStack() as stack:
            lone = read_lone_envelope(path) if path else self._published()
            proof = lone or stack.enter_context(unpacked(self._arguments.bundle))
            if lone and self._arguments.anchor:
                raise BadInput("--anchor compares a whole bundle, and this is a verdict alone")
            found = self._signatures(proof)
            if found.verdict is None:
                return found
            folder = proof if isinstance(proof, Path) else None
            for remarks, gap in self._steps(found.verdict, found.seal, folder):
                if not (found := found.adding(remarks, gap)).ok:
                    break
            return found

    def _published(self) -> bytes:
        repo, commit = self._arguments.repo, self._commit
        assert commit is not None, "with no bundle, a commit has been resolved"
        if verdict := asyncio.run(read_published(repo, commit)):
            return verdict
        ref = Kind.VERDICT.ref(commit)
        raise Fault(
            f"commit {commit[:12]} has no published verdict here. If taskcell made it, run "
            f"`git fetch origin {ref}:{ref}`; if it was rebased or amended, `taskcell reprove` checks it anew"
        )

    def _signatures(self, proof: bytes | Path) -> Verification:
        def under(keys: bytes | None) -> Verification:
            return verify_verdict(proof, keys) if isinstance(proof, bytes) else verify_bundle(proof, keys)

        if self._keys is not None:
            return under(self._keys)
        tried = []
        for source, keys in usual_keys(self._terminal):
            if (trusted := under(keys)).ok:
                self.source, self._keys = source, keys
                return trusted
            tried.append(source)
        # Another host's proof is not broken for being another's, so it still gets the keyless checks.
        keyless = under(None)
        if keyless.ok and "home" in tried:
            self._terminal.warn("This home's own key did not sign it.")
        if keyless.ok and "fleet" in tried:
            self._terminal.warn("None of the fleet's keys signed it.")
        return keyless

    def _steps(
        self, verdict: Verdict, seal: Seal | None, folder: Path | None
    ) -> Iterator[tuple[Remarks, Gap]]:
        arguments = self._arguments
        if arguments.repo:
            yield asyncio.run(Clone(arguments.repo).tie(verdict, self._commit, folder)), Gap.REPO
        if expected := self._expected:
            yield hold_to(expected, verdict, seal), Gap.EXPECT
            placing = Clone(arguments.repo).place(verdict, expected.branch, at_tip=expected.up_to_date)
            yield asyncio.run(placing), Gap.EXPECT
        if arguments.anchor and folder:
            from taskcell.proof.anchor import compare

            copy = compare(folder, arguments.anchor, parse_keys(self._keys or named_key(folder)))
            yield Remarks([*copy.checked], [*copy.faults], [*copy.unchecked]), Gap.ANCHOR
        if arguments.recheck:
            from taskcell_api.cli.evidence.recheck import recheck

            yield recheck(verdict, arguments.repo, self._policy, self._terminal, arguments.image), Gap.RECHECK


def _claims(verdict: Verdict, seal: Seal | None) -> Iterator[tuple[str, str]]:
    ending = seal or verdict
    codes = ", ".join(reason.code for reason in ending.reasons)
    unproven = ending.outcome is Outcome.NEEDS_REVIEW
    yield "outcome", f"{ending.outcome} ({codes}): the work is NOT proven" if unproven else ending.outcome
    yield "task", verdict.task
    if verdict.slot:
        yield "attempt", f"{verdict.slot} of several, which delivers nothing itself"
    if chosen := verdict.chosen:
        yield "attempt", f"{chosen.slot} was chosen: run {chosen.run}, sealed as {chosen.seal_sha256}"
    yield "repository", verdict.repository
    yield "base", verdict.base
    if parent := verdict.parent:
        yield "parent", f"it {parent.describe()}, whose attestation.json has the SHA-256 {parent.seal_sha256}"
    for name, value in (("commit", verdict.commit), ("prepare", verdict.prepare), ("setup", verdict.setup)):
        if value:
            yield name, value
    for check in verdict.examination.checks:
        yield "check", f"{check.standing}: {check.command}"
    for result in () if verdict.examination.checks else verdict.results:
        yield "check", f"{'passed' if result.passed else 'failed'}: {result.command}"
    for name, patterns in (
        ("may change", verdict.may_change),
        ("known failures", verdict.known_failures),
        ("exempt paths", verdict.exempt_paths),
    ):
        if patterns:
            yield name, ", ".join(patterns)
    yield "isolation", f"{verdict.isolation.name}, {verdict.isolation.enforcement} enforcement"
