"""Packs one image of an OCI layout as an archive, for a server that cannot read this machine's disk."""

import json
import os
import tarfile
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from taskcell.core.errors import BadInput
from taskcell.core.images import LocalImage
from taskcell.core.recipes import require_small_archive
from taskcell.core.units import MIB

_TAG = "org.opencontainers.image.ref.name"
_MAX_DOCUMENT = 4 * MIB


class _Descriptor(BaseModel):
    model_config = ConfigDict(extra="allow")

    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
    annotations: dict[str, str] = {}

    @property
    def blob(self) -> str:
        return f"blobs/{self.digest.replace(':', '/')}"


class _Manifest(BaseModel):
    """Or an index of them."""

    manifests: list[_Descriptor] = []
    config: _Descriptor | None = None
    layers: list[_Descriptor] = []


def as_archive(image: LocalImage, scratch: Path) -> Path:
    """Blocks. The same image always gives the same bytes, so it is sent once."""
    source = Path(image.path)
    if source.is_file() and image.name:
        raise BadInput(f"a fleet takes an archive whole; save that image alone, and give just {source}")
    if source.is_file():
        return source
    try:
        chosen = _choose(image, _read(source / "index.json").manifests)
        blobs = sorted(set(_blobs(source, chosen)))
        require_small_archive(sum((source / name).stat().st_size for name in blobs))
        _pack(source, chosen, blobs, scratch / "image.tar")
    except (OSError, ValidationError) as error:
        cause = (
            f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else "a manifest is malformed"
        )
        raise BadInput(f"{source} cannot be sent as an OCI layout ({cause})") from None
    return scratch / "image.tar"


def _choose(image: LocalImage, offered: list[_Descriptor]) -> _Descriptor:
    fitting = [each for each in offered if image.name in (None, each.annotations.get(_TAG))]
    if len(fitting) != 1:
        tags = ", ".join(sorted(each.annotations.get(_TAG, "one with no tag") for each in offered)[:10])
        raise BadInput(f"name one image of the layout, as oci:{image.path}:TAG; it has {tags or 'none'}")
    return fitting[0]


def _blobs(source: Path, top: _Descriptor) -> Iterator[str]:
    """An index may list platforms whose manifests the layout leaves out."""
    waiting, seen = [top], {top.digest}
    while waiting:
        each = waiting.pop()
        manifest = _read(source / each.blob)
        yield from (part.blob for part in (each, manifest.config, *manifest.layers) if part)
        for child in manifest.manifests:
            if child.digest not in seen and (source / child.blob).exists():
                seen.add(child.digest)
                waiting.append(child)


def _pack(source: Path, chosen: _Descriptor, blobs: list[str], path: Path) -> None:
    index = {"schemaVersion": 2, "manifests": [chosen.model_dump(exclude={"annotations"})]}
    with tarfile.open(path, "w") as archive:
        for name, fields in (("oci-layout", {"imageLayoutVersion": "1.0.0"}), ("index.json", index)):
            member, text = tarfile.TarInfo(name), json.dumps(fields).encode()
            member.size = len(text)
            archive.addfile(member, BytesIO(text))
        for name in blobs:
            # A layout may come from a repository, whose links must not send this machine's files away.
            if not (source / name).resolve().is_relative_to(source.resolve()):
                raise BadInput(f"{source / name} leads out of the layout; copy the blob into it")
            with (source / name).open("rb") as file:
                member = tarfile.TarInfo(name)
                member.size = os.fstat(file.fileno()).st_size
                archive.addfile(member, file)


def _read(path: Path) -> _Manifest:
    with path.open("rb") as file:
        return _Manifest.model_validate_json(file.read(_MAX_DOCUMENT))
