"""The parts of an image's manifest and configuration that a root disk needs. No I/O."""

import hashlib
import json
import re
from contextlib import suppress
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field

from taskcell_images.errors import ImageError
from taskcell_images.oci.limits import Limits

PLATFORM = "linux/amd64"
MAX_SIZE = 4 * 2**20  # bytes, as registries have it
_MAX_CANDIDATES = 8
_READ = ("manifests", "config", "layers", "digest", "urls", "platform", "os", "architecture")

Digest = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
_Document = TypeVar("_Document", bound=BaseModel)


class _Platform(BaseModel):
    os: str = ""
    architecture: str = ""

    @property
    def platform(self) -> str:
        return re.sub(r"[^\w/]", "?", f"{self.os[:20]}/{self.architecture[:20]}")


class _Descriptor(BaseModel):
    digest: Digest
    urls: list[str] | None = None
    platform: _Platform | None = None


class Manifest(BaseModel):
    """Or an index of them."""

    manifests: list[_Descriptor] | None = None
    config: _Descriptor | None = None
    layers: list[_Descriptor] | None = None

    def candidates(self) -> set[str]:
        """Of an index: the digests of the manifests that skopeo may choose from."""
        offered = [
            (each.platform.platform if each.platform else PLATFORM, each) for each in self.manifests or ()
        ]
        digests = {each.digest for platform, each in offered if platform == PLATFORM}
        if not digests:
            others = sorted({platform for platform, _ in offered} - {"unknown/unknown"})
            raise _other_platform(", ".join(others[:10]) or "no platform")
        if len(digests) > _MAX_CANDIDATES:
            raise ImageError(f"it is many images for {PLATFORM}. Name one of them by its digest")
        return digests

    def require_usable(self) -> None:
        """skopeo would dial a blob's URL, wherever that leads."""
        if self.config is None or self.manifests is not None:
            raise ImageError("its manifest is of no format in use today. Push it again with a current tool")
        if any(each.urls for each in (self.config, *(self.layers or ()))):
            raise ImageError("it has layers that lie outside it, at URLs of their own. Build it without them")


class _Settings(BaseModel):
    Env: list[str] | None = None


class _Layers(BaseModel):
    diff_ids: list[Digest] | None = None


class Configuration(_Platform):
    config: _Settings | None = None
    rootfs: _Layers = _Layers()

    @property
    def layers(self) -> list[str]:
        """The digest of each as a plain tar."""
        return self.rootfs.diff_ids or []

    @property
    def environment(self) -> dict[str, str]:
        pairs = (line.partition("=") for line in (self.config and self.config.Env) or ())
        return {name: value for name, equals, value in pairs if name and equals}

    def require_usable(self, limits: Limits) -> None:
        if not self.layers:
            raise ImageError("it has no files, so it may be a chart or a signature. Name a container image")
        if self.platform != PLATFORM:
            raise _other_platform(self.platform)
        if len(self.layers) > limits.layers:
            raise ImageError(f"it has more than {limits.layers} layers. Flatten it")
        text = "".join(f"{name}={value}" for name, value in self.environment.items())
        if "\0" in text or len(text.encode()) > limits.environment:
            raise ImageError(
                f"its ENV holds a NUL, or more than {limits.environment // 1024} KiB. Shorten it"
            )


def parse(kind: type[_Document], content: bytes) -> _Document:
    with suppress(ValueError, RecursionError):
        if len(content) <= MAX_SIZE:
            if kind is Manifest:
                json.loads(content, object_pairs_hook=_require_plain_keys)
            return kind.model_validate_json(content)
    raise ImageError(f"its {kind.__name__.lower()} is malformed. Build or save it again")


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _require_plain_keys(pairs: list[tuple[str, object]]) -> None:
    """Go takes `URLs` for `urls`, and merges a key that comes twice. It must read only what we have read."""
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys) or any(key.casefold() in _READ and key not in _READ for key in keys):
        raise ValueError


def _other_platform(offered: str) -> ImageError:
    return ImageError(f"it is for {offered}, and guests are {PLATFORM}. Build it with --platform {PLATFORM}")
