"""The parts of an image's manifest and configuration that a root disk needs. No I/O."""

import hashlib
import re
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, ValidationError

from taskcell_images.errors import ImageError
from taskcell_images.oci.limits import Limits

PLATFORM = "linux/amd64"
_MAX_SIZE = 4 * 2**20  # bytes, as registries have it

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

    def require_usable(self) -> None:
        if self.manifests is not None:
            offered = {each.platform.platform if each.platform else PLATFORM for each in self.manifests}
            if PLATFORM not in offered:
                raise _other_platform(", ".join(sorted(offered - {"unknown/unknown"})[:10]) or "no platform")
        elif self.config is None:
            raise ImageError("its manifest is of no format in use today. Push it again with a current tool")
        elif any(each.urls for each in (self.config, *(self.layers or ()))):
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
    try:
        if len(content) <= _MAX_SIZE:
            return kind.model_validate_json(content)
    except ValidationError:
        pass
    raise ImageError(f"its {kind.__name__.lower()} is malformed. Build or save it again")


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _other_platform(offered: str) -> ImageError:
    return ImageError(f"it is for {offered}, and guests are {PLATFORM}. Build it with --platform {PLATFORM}")
