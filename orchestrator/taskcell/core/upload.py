"""A repository that a client has sent to a server, as a git bundle."""

import hashlib
import os
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from taskcell.core.errors import BadInput
from taskcell.core.units import GIB, format_size
from taskcell.core.value import Value

UPLOAD_LIMIT = GIB


class Upload(Value):
    repo: str  # `upload:DIGEST`, which a task gives as its repository
    size: int  # bytes, without those of an earlier upload that it builds on
    # The tips of its branches, which a bundle that builds on it may leave out with all their history.
    commits: tuple[Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")], ...] = ()


class RecentUploads(Value):
    uploads: tuple[Upload, ...]  # the newest first


class TooLarge(BadInput):
    """An upload is over its limit, or would take its project over theirs."""


def upload_name(refs: Mapping[str, str]) -> str:
    """From the objects that the refs name, and so from all of their history.

    The bytes of a pack would not do: they differ from one packing to the next, and take long to make.
    """
    lines = sorted(os.fsencode(f"{target} {ref}\n") for ref, target in refs.items())
    return f"upload:{hashlib.sha256(b''.join(lines)).hexdigest()}"


def require_small(size: int) -> None:
    if size > UPLOAD_LIMIT:
        raise TooLarge(
            f"the repository packs to more than {format_size(UPLOAD_LIMIT)}, the most that a server takes; "
            "submit a shallow clone (`git clone --depth 1`), or give --repo its URL on a forge"
        )
