"""What a scratch disk brings along when it is a copy of a frozen one."""

import shutil
from pathlib import Path

KEPT = "kept"  # on the disk: the part of the writable folders that is to outlive a freeze
# Taken out of the overlay, which may still hold them. A disk with a removed file in use cannot be frozen.
DISCARDED = "discarded"
_LAYERS = "layers"


def retire_upper(scratch: Path) -> None:
    """Make an earlier guest's changes to the image a read-only layer, so that `upper` is this one's alone."""
    if (scratch / "upper").exists():
        shutil.rmtree(scratch / DISCARDED, ignore_errors=True)
        (scratch / _LAYERS).mkdir(exist_ok=True)
        (scratch / "upper").rename(scratch / _LAYERS / str(len(layers(scratch))))


def layers(scratch: Path) -> list[Path]:
    """The topmost first."""
    folder = scratch / _LAYERS
    return sorted(folder.iterdir(), reverse=True) if folder.exists() else []


def restore_kept(scratch: Path) -> None:
    if (scratch / KEPT).exists():
        _merge(scratch / KEPT, scratch)


def _merge(source: Path, target: Path) -> None:
    for path in list(source.iterdir()):
        if path.is_dir() and (target / path.name).is_dir():
            _merge(path, target / path.name)
        else:
            path.rename(target / path.name)
    source.rmdir()
