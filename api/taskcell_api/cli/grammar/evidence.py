"""The commands for bundles and keys."""

from pathlib import Path

from taskcell_api.cli.grammar.shared import RUN, Commands
from taskcell_api.cli.parser import Parser, text


def add_evidence(command: Commands) -> None:
    bundle = command("bundle", "evidence.bundles:bundle", "copy a finished task's bundle", of_task=True)
    bundle.add_argument("--out", metavar="DIR", type=Path, required=True, help="a new or empty folder")
    bundle.add_argument("--run", metavar="RUN", type=text, help=RUN)
    bundle.add_argument(
        "--host", metavar="HOST", type=text, help="the fuller one of a lost host that came back"
    )
    _verify(command("verify", "evidence.verify:verify", "check a proof, offline"))
    _key(command)
    anchor = command("anchor", "evidence.anchor:anchor", "say what has not reached the evidence bucket yet")
    anchor.add_argument("--now", action="store_true", help="copy it first, with this shell's login")


def _verify(parser: Parser) -> None:
    add = parser.add_argument
    add("bundle", metavar="BUNDLE", nargs="?", type=Path, help="a bundle's folder or archive, or a verdict")
    add("--key", metavar="PEM", type=Path, help="a file with the public keys to trust (default: this home's)")
    add("--repo", metavar="PATH", type=Path, help="tie the proof to a commit of this repository")
    add("--commit", metavar="REV", type=text, help="the commit to prove (default: the bundle's, or HEAD)")
    add("--expect", metavar="FILE", type=Path, help="the repository, checks, isolation and signers required")
    add("--anchor", metavar="s3://BUCKET/PREFIX", type=text, help="compare the bundle with the bucket's copy")
    add("--recheck", action="store_true", help="run the checks again in a local VM; needs --repo")
    add(
        "--image",
        metavar="REF",
        type=text,
        help="for --recheck: where to get the image that the proof ran on",
    )
    add("--policy", metavar="FILE", type=Path, help="for --recheck, which otherwise has no network")
    add("--allow", metavar="HOST[:PORT]", type=text, action="append", help="for --recheck; repeatable")


def _key(command: Commands) -> None:
    key = command(
        "key", "evidence.keys:key", "print the public key that bundles verify with, or make a new one"
    )
    key.add_argument("action", nargs="?", choices=("rotate",), help="sign new runs with a new key")
    key.add_argument("--all", action="store_true", help="the retired keys too, for older bundles")
