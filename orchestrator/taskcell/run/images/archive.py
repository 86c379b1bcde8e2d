"""Wraps a guest's tar as an OCI archive of one layer. Nothing here looks inside it."""

import asyncio
import gzip
import hashlib
import json
import shutil
import tarfile
from collections.abc import AsyncIterable, Mapping
from io import BytesIO
from pathlib import Path
from typing import IO

from taskcell.core.errors import BadInput
from taskcell.core.recipes import require_small_archive
from taskcell.core.units import format_size
from taskcell.proof.files import file_digest
from taskcell_images.oci import Limits

_TYPE = "application/vnd.oci.image"
_PLATFORM = {"os": "linux", "architecture": "amd64"}


async def write_layer(chunks: AsyncIterable[bytes], path: Path, limits: Limits) -> str:
    """Returns the digest of the plain tar. Raises `BadInput` past a limit."""
    digest, size = hashlib.sha256(), 0
    with path.open("wb") as file, gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:

        def add(chunk: bytes) -> None:
            digest.update(chunk)
            packed.write(chunk)
            require_small_archive(file.tell())
            if shutil.disk_usage(path).free < limits.reserve:
                raise BadInput("the host's disk is nearly full; free some space")

        async for chunk in chunks:
            if (size := size + len(chunk)) > limits.size:
                raise BadInput(f"it holds more than {format_size(limits.size)}; make the image smaller")
            await asyncio.to_thread(add, chunk)
    return f"sha256:{digest.hexdigest()}"


def write_archive(path: Path, layer: Path, plain_digest: str, env: Mapping[str, str]) -> None:
    """Blocks."""
    with tarfile.open(path, "w") as archive, layer.open("rb") as packed:

        def add(name: str, content: IO[bytes], size: int) -> None:
            member = tarfile.TarInfo(name)
            member.size = size
            archive.addfile(member, content)

        def blob(kind: str, digest: str, content: IO[bytes], size: int) -> dict[str, object]:
            add(f"blobs/sha256/{digest}", content, size)
            return {"mediaType": f"{_TYPE}.{kind}", "digest": f"sha256:{digest}", "size": size}

        def document(kind: str, **fields: object) -> dict[str, object]:
            text = json.dumps(fields).encode()
            return blob(f"{kind}.v1+json", hashlib.sha256(text).hexdigest(), BytesIO(text), len(text))

        layers = [blob("layer.v1.tar+gzip", file_digest(layer), packed, layer.stat().st_size)]
        settings = {"Env": [f"{name}={text}" for name, text in env.items()]}
        rootfs = {"type": "layers", "diff_ids": [plain_digest]}
        config = document("config", **_PLATFORM, config=settings, rootfs=rootfs)
        kind = f"{_TYPE}.manifest.v1+json"
        manifest = document("manifest", schemaVersion=2, mediaType=kind, config=config, layers=layers)
        for name, fields in (
            ("index.json", {"schemaVersion": 2, "manifests": [manifest]}),
            ("oci-layout", {"imageLayoutVersion": "1.0.0"}),
        ):
            text = json.dumps(fields).encode()
            add(name, BytesIO(text), len(text))
