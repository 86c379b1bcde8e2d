"""What `--image` names. No I/O."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, cast

from pydantic import AfterValidator, Field

from taskcell.core.remote import Remote, is_upload
from taskcell.core.value import Value

LOGIN_VARIABLE = "DOCKER_AUTH_CONFIG"

Transport = Literal["oci", "oci-archive", "docker-archive"]

_WORD = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
_HOST = re.compile(r"([a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(:(?P<port>[0-9]{1,5}))?")
_REPOSITORY = re.compile(
    rf"(?P<path>{_WORD}(?:/{_WORD})*)(?::(?P<tag>\w[\w.-]{{0,127}}))?(?:@(?P<digest>sha256:[0-9a-f]{{64}}))?",
    re.ASCII,
)
_TRANSPORTS = ("oci", "oci-archive", "docker-archive")
_ARCHIVES = (".tar", ".tar.gz", ".tgz")


@dataclass(frozen=True)
class RegistryImage:
    """To use it, the host dials `registry`."""

    registry: str | None  # a host, with any port; None for the one that `docker pull` assumes
    path: str
    tag: str | None = None
    digest: str | None = None
    plain_http: bool = False  # asked for, with http://

    def __str__(self) -> str:
        name = f"{'http://' if self.plain_http else ''}{self.repository}{f':{self.tag}' if self.tag else ''}"
        return f"{name}@{self.digest}" if self.digest else name

    @property
    def repository(self) -> str:
        return f"{self.registry}/{self.path}" if self.registry else self.path

    @property
    def bare_name(self) -> str | None:
        """Set if it is one word, and so names an image that the project has stored."""
        return self.path if str(self) == self.path and "/" not in self.path else None

    @property
    def insecure(self) -> bool:
        host = re.sub(r":[0-9]+$", "", self.registry or "").strip("[]")
        return self.plain_http or Remote("", host, "").is_loopback


@dataclass(frozen=True)
class LocalImage:
    """To use it, the host reads `path`."""

    path: str
    transport: Transport | None = None  # None leaves it to what lies there
    name: str | None = None  # which of several images in it

    def __str__(self) -> str:
        if self.transport is None:
            return self.path
        return f"{self.transport}:{self.path}{f':{self.name}' if self.name else ''}"


@dataclass(frozen=True)
class UploadedImage:
    """An archive in the project's own store."""

    upload: str  # `upload:HEX`

    def __str__(self) -> str:
        return self.upload


Reference = RegistryImage | LocalImage | UploadedImage


class PinnedImage(Value):
    """A task's image as it stood when the task was submitted."""

    reference: str
    digest: str  # of the manifest or index, as `sha256:HEX`
    content: str  # the digest of its linux/amd64 configuration, or else the upload that holds it


def parse_image(text: str) -> Reference:
    """Raises `ValueError`, which never quotes the text, since a login may have been pasted into it."""
    if not text.isprintable():
        raise ValueError("it contains a control character; remove it")
    if is_upload(text):
        return UploadedImage(text)
    transport, colon, rest = text.partition(":")
    if colon and transport in _TRANSPORTS:
        path, _, name = rest.partition(":")
        if not path:
            raise ValueError(f"write a path after {transport}:, like {transport}:./image")
        return LocalImage(path, cast(Transport, transport), name or None)
    if text.startswith(("/", ".", "~")) or (not colon and text.endswith(_ARCHIVES)):
        return LocalImage(text)
    if transport in ("docker-daemon", "containers-storage"):
        raise ValueError("no daemon is used; run `docker save -o image.tar NAME`, and give ./image.tar")
    return _in_registry(text)


def located_image(text: str, folder: Path) -> str:
    """With any path made absolute, since the server works in another folder."""
    image = parse_image(text)
    if not isinstance(image, LocalImage):
        return text
    return str(replace(image, path=os.path.realpath(folder / os.path.expanduser(image.path))))


def image_prefix(text: str) -> str:
    """Checks an entry of a list that `is_under` reads."""
    text = text.rstrip("/")
    with suppress(ValueError):
        if text == "*" or _in_registry(f"{text}/x"):
            return text
    raise ValueError("write a registry, or a name in one with no tag, like registry.example.com/team")


def is_under(image: RegistryImage, prefix: str) -> bool:
    """`*` stands for every image that names no registry."""
    if prefix == "*":
        return image.registry is None
    listed = _in_registry(f"{prefix}/x")
    return (
        listed.registry == image.registry
        and (listed.plain_http or not image.plain_http)
        and f"{image.path}/".startswith(listed.path.removesuffix("x"))
    )


def _in_registry(text: str) -> RegistryImage:
    scheme, _, name = text.rpartition("://")
    if scheme not in ("", "docker", "http", "https"):
        raise ValueError("write it as REGISTRY/NAME:TAG, or as the path of an archive or a layout")
    if re.search(r"@(?!sha256:[^@/]*$)", name):
        raise ValueError(f"only sha256:DIGEST may follow an @; a login goes in {LOGIN_VARIABLE}")
    first, slash, rest = name.partition("/")
    registry = None
    if slash and (scheme.startswith("http") or first == "localhost" or set(first) & set(".:")):
        registry, name = first.lower(), rest
        host = _HOST.fullmatch(registry)
        if not host or not 0 < int(host["port"] or 443) < 65536:
            raise ValueError("its registry is no host name; write it like registry.example.com:5000/team/app")
        if registry != "localhost" and not set(registry) & set(".:"):
            raise ValueError("a registry whose name is one word needs its port, like registry:5000/app")
    found = _REPOSITORY.fullmatch(name) if len(name) <= 512 else None
    if not found or (scheme.startswith("http") and not registry):
        raise ValueError(
            "write it as [REGISTRY/]NAME[:TAG][@sha256:DIGEST] with the name in lower case, "
            "or as a path, like ./image.tar"
        )
    return RegistryImage(registry, found["path"], found["tag"], found["digest"], scheme == "http")


def _checked(text: str) -> str:
    parse_image(text)
    return text


ImageName = Annotated[str, Field(max_length=4096), AfterValidator(_checked)]
