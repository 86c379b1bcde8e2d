"""Puts the views on the page. This is the one place where foreign text is made safe."""

from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from taskcell.core import attempts
from taskcell.core.text import printable
from taskcell.core.units import KIB, format_duration, format_size
from taskcell.proof.checkpoint import Checkpoint
from taskcell.proof.encoding import encode_base64
from taskcell.proof.entries import read_entries
from taskcell.proof.layout import PATCH, REPORT
from taskcell.proof.statements import Seal, Verdict
from taskcell.proof.summary.account import account_of
from taskcell.proof.summary.checks import check_views, other_commands
from taskcell.proof.summary.diff import read_diff
from taskcell.proof.summary.excerpts import excerpt
from taskcell.proof.summary.record import Record
from taskcell.proof.summary.timeline import caption, is_trouble

if TYPE_CHECKING:
    from jinja2 import Environment

_PACKAGE = "taskcell.proof"
_REPORT_BYTES = 256 * KIB


def render_summary(folder: Path, verdict: Verdict, seal: Seal, checkpoint: Checkpoint, key_id: str) -> str:
    record = Record()
    for entry in read_entries(folder, stop=checkpoint.size):
        record.take(entry)
    record.network.settle(seal.denied)
    checks = check_views(folder, verdict)
    page = templates().get_template("summary.html")
    return page.render(
        style=stylesheet(),
        style_hash=encode_base64(sha256(stylesheet().encode()).digest()),
        verdict=verdict,
        seal=seal,
        checkpoint=checkpoint,
        key_id=key_id,
        record=record,
        checks=checks,
        commands=other_commands(folder, record.commands, checks),
        diff=read_diff(folder / PATCH) if (folder / PATCH).exists() else None,
        report=report_of(folder),
        account=account_of(folder, record.last_words),
    )


def report_of(folder: Path) -> str | None:
    return excerpt(folder / REPORT, _REPORT_BYTES) if (folder / REPORT).exists() else None


@cache
def stylesheet() -> str:
    return (files(_PACKAGE) / "templates" / "style.css").read_text("utf-8")


@cache
def templates() -> "Environment":
    # Imported here so that `verify` and the CLI start without it.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(_PACKAGE),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Escaping stops markup. This also stops text that hides or reorders other text.
        finalize=lambda value: value if hasattr(value, "__html__") else printable(str(value)),
    )
    environment.filters |= {
        "caption": caption,
        "clip": _clip,
        "counted": _counted,
        "duration": format_duration,
        "size": format_size,
    }
    environment.globals["attempt_headings"] = attempts.HEADINGS
    environment.tests["trouble"] = is_trouble
    return environment


def _clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit:,} more characters]"


def _counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
