"""From a source to a root disk."""

import asyncio
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from taskcell_images.errors import ImageError, ProgramFailed
from taskcell_images.oci.documents import digest_of
from taskcell_images.oci.jail import has_walls, open_jail, remove
from taskcell_images.oci.limits import GIB, Limits
from taskcell_images.oci.source import Source, fetch
from taskcell_images.oci.tree import OWNER_ATTRIBUTE
from taskcell_images.programs import Tool, require

FORMAT = 3  # raise it when a change to this package alters what a disk holds
TOOLS = (Tool("skopeo", "skopeo"), Tool("umoci", "umoci"), Tool("fakeroot", "fakeroot"))
_DISK, _FACTS = "disk.erofs", "image.json"
_TYPE = "application/vnd.oci.image"
_NO_WALLS = "This host could not run bwrap, so only umoci's own checks confined the image's layers."


@dataclass(frozen=True)
class Converted:
    disk: Path
    env: Mapping[str, str]
    debian: str | None
    notices: Sequence[str]


async def convert(source: Source, folder: Path, limits: Limits, expected: str | None = None) -> None:
    """Fills the folder for `read_converted`. `expected` is the digest of the image's configuration."""
    require(TOOLS, "unpacking it")
    async with open_jail(folder, limits) as jail:
        _require_attributes(jail.folder)
        configuration, layout = await fetch(source, jail, expected)
        layers = [layout / digest.removeprefix("sha256:") for digest in configuration.layers]
        size = (await jail.step("survey", layers=list(map(str, layers)), limits=asdict(limits)))["size"]
        if shutil.disk_usage(folder).free < size + limits.reserve:
            needed = (size + limits.reserve) / GIB
            raise ImageError(f"unpacking it takes {needed:.1f} GiB more. Free some, or set TASKCELL_CACHE")

        tree = jail.folder / "tree"
        _write_layout(jail.folder / "layout", layers)
        try:
            await jail.run("umoci", "--log=error", "raw", "unpack", "--rootless", "--image=layout:root", tree)
            await remove(jail.folder / "layout")
            facts = await jail.step("fit", root=str(tree), env=configuration.environment, state="owners")
            await jail.run("fakeroot", "-i", "owners", "mkfs.erofs", "--quiet", "-x-1", _DISK, tree)
        except ProgramFailed as failure:
            said = failure.said.replace(str(tree), "")[-400:]
            raise ImageError(f"its layers could not be unpacked ({said}). Correct the image") from None
        if not await asyncio.to_thread(has_walls):
            facts["notices"].append(_NO_WALLS)
        (jail.folder / _DISK).rename(folder / _DISK)
        (folder / _FACTS).write_text(json.dumps(facts))


def read_converted(folder: Path) -> Converted:
    return Converted(folder / _DISK, **json.loads((folder / _FACTS).read_bytes()))


def _require_attributes(folder: Path) -> None:
    """Without them umoci would only warn, and root would own every file."""
    try:
        os.setxattr(folder, OWNER_ATTRIBUTE, b"")
    except OSError:
        raise ImageError(
            "the cache's file system has no extended attributes. Set TASKCELL_CACHE to a local disk"
        ) from None


def _write_layout(folder: Path, layers: Sequence[Path]) -> None:
    """umoci reads the layers and nothing else of the image, since it knows fewer formats than skopeo."""
    blobs = folder / "blobs/sha256"
    blobs.mkdir(parents=True)

    def described(kind: str, digest: str) -> dict[str, object]:
        size = (blobs / digest.removeprefix("sha256:")).stat().st_size
        return {"mediaType": f"{_TYPE}.{kind}", "digest": digest, "size": size}

    def stored(kind: str, **document: object) -> dict[str, object]:
        content = json.dumps(document).encode()
        (blobs / digest_of(content).removeprefix("sha256:")).write_bytes(content)
        return described(f"{kind}.v1+json", digest_of(content))

    for layer in set(layers):
        layer.rename(blobs / layer.name)
    digests = [f"sha256:{layer.name}" for layer in layers]
    config = stored(
        "config", os="linux", architecture="amd64", rootfs={"type": "layers", "diff_ids": digests}
    )
    manifest = stored(
        "manifest", schemaVersion=2, config=config, layers=[described("layer.v1.tar", d) for d in digests]
    )
    named = manifest | {"annotations": {"org.opencontainers.image.ref.name": "root"}}
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [named]}))
    (folder / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))
