"""What a page takes from an ended run's files, with no signature checked. Each function blocks."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from taskcell.core.errors import TaskcellError
from taskcell.fleet.storage.bundles import Bundles
from taskcell.proof import Seal, Verdict, read_seal, read_verdict
from taskcell.proof.layout import PATCH
from taskcell.proof.summary.checks import CheckView, check_views
from taskcell.proof.summary.diff import Diff, read_diff
from taskcell.proof.summary.page import report_of


@dataclass(frozen=True)
class Sealed:
    folder: Path
    verdict: Verdict
    seal: Seal
    checks: list[CheckView]
    diff: Diff | None
    report: str | None


def open_sealed(bundles: Bundles, run: str) -> Sealed | None:
    """None if it has no bundle that can be read. Its verification says why."""
    try:
        folder = bundles.folder(run)
        if (verdict := read_verdict(folder)) is None or (seal := read_seal(folder)) is None:
            return None
        diff = read_diff(folder / PATCH) if (folder / PATCH).exists() else None
        return Sealed(folder, verdict, seal, check_views(folder, verdict), diff, report_of(folder))
    except (TaskcellError, OSError):
        return None


def stamp_of(folder: Path) -> bytes:
    """It changes with any file of the bundle, since whoever writes a file cannot set its ctime."""
    digest = hashlib.sha256()
    for parent, _, names in os.walk(folder):
        for name in sorted(names):
            status = os.lstat(f"{parent}/{name}")
            digest.update(repr((parent, name, status.st_ino, status.st_size, status.st_ctime_ns)).encode())
    return digest.digest()
