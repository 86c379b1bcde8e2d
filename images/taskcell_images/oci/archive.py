"""Takes the layout out of an OCI archive. skopeo would unpack every entry, links and pipes included."""

import re
import shutil
import tarfile
import zlib
from pathlib import Path

from taskcell_images.errors import ImageError
from taskcell_images.oci.jail import too_large
from taskcell_images.oci.limits import Limits

_PART = re.compile(r"(?:\./)?(index\.json|oci-layout|blobs/sha256/[0-9a-f]{64})")
_ADVICE = "Give an OCI archive or layout, or a tar from `docker save`"


def unwrap(archive: Path, layout: Path, largest: int, limits: Limits) -> None:
    """Writes only the plain files that a layout consists of, and of those none over `largest` bytes."""
    (layout / "blobs/sha256").mkdir(parents=True)
    size = count = 0
    try:
        with tarfile.open(archive) as tar:
            while member := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]  # or it would keep them all
                size, count = size + max(member.size, 0), count + 1
                if size > limits.size or count > limits.files:
                    raise too_large(limits)
                if not (member.isfile() or member.isdir()):
                    raise ImageError(
                        f"its archive holds a link or a device, {member.name[:100]!a}. {_ADVICE}"
                    )
                part = _PART.fullmatch(member.name)
                if part and member.size <= largest and (content := tar.extractfile(member)):
                    with (layout / part[1]).open("wb") as file:
                        shutil.copyfileobj(content, file)
    except (tarfile.TarError, zlib.error, EOFError, ValueError, MemoryError, RecursionError):
        raise ImageError(f"it is not a sound tar. {_ADVICE}") from None
    if not (layout / "index.json").exists():
        raise ImageError(f"its archive holds no image. {_ADVICE}")
