"""Reads an image with skopeo, from a registry, an archive or a layout."""

import asyncio
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from taskcell_images.errors import ImageError, ProgramFailed
from taskcell_images.oci.documents import MAX_SIZE, PLATFORM, Configuration, Manifest, digest_of, parse
from taskcell_images.oci.jail import Jail, open_jail, remove
from taskcell_images.oci.limits import Limits
from taskcell_images.programs import Tool, require

_SKOPEO = Tool("skopeo", "skopeo")
_SIGNATURE_POLICY = Path("/etc/containers/policy.json")
_PASSED = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR")
_ANSWER_SECONDS = 60  # for a registry to give a manifest and a configuration
_READ_SECONDS = 600  # to find those in an archive, which may be compressed
_UNWRAPPED = "layout"
_MESSAGE = re.compile(r'level=fatal msg="(.*)"')
_ADVICE = {
    r"unauthorized|denied|authentication required|invalid username|status code 40[13]": (
        "Check its name, and log in with `docker login` or `skopeo login`, or set DOCKER_AUTH_CONFIG"
    ),
    r"manifest unknown|name unknown|not found|404": "Check its name and its tag",
    r"HTTP response to HTTPS client": "If the registry has no TLS, write the image as http://HOST/NAME",
    r"x509": "Name the registry's certificate authority in SSL_CERT_FILE",
    r"more than one image|exactly 1|expected 1 item": "Name one of its images, as in oci:PATH:TAG",
    r"dial tcp|proxyconnect": "Check that this host can reach the registry",
}


@dataclass(frozen=True)
class Source:
    transport: str | None  # skopeo's; None for a path that may hold any kind
    location: str  # an absolute path, or a repository in a registry
    name: str | None = None  # a tag, or in a registry a digest
    insecure: bool = False  # plain http will do
    login: str | None = field(default=None, repr=False)  # the text of an auth file
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)  # for its proxies and CAs

    @property
    def is_remote(self) -> bool:
        return self.transport == "docker"


@dataclass(frozen=True)
class Identity:
    manifest: str  # the digest of the manifest or index
    configuration: str  # that of the configuration, which names every layer by content


async def identify(source: Source, scratch: Path, limits: Limits) -> Identity:
    """Reads no layer. Raises `ImageError` if the manifest or the configuration rules the image out."""
    seconds = _ANSWER_SECONDS if source.is_remote else _READ_SECONDS
    async with open_jail(scratch, limits) as jail:
        try:
            async with asyncio.timeout(seconds):
                source = await _opened(source, jail, MAX_SIZE)
                manifest = await _skopeo(source, jail, "inspect", "--raw")
                await _require_usable(parse(Manifest, manifest), source, jail)
                if source.is_remote:  # the tag may move between two requests
                    source = replace(source, name=digest_of(manifest))
                configuration = await _skopeo(source, jail, "inspect", "--raw", "--config")
        except TimeoutError:
            raise ImageError(f"its manifest could not be had in {seconds} s. Try again later") from None
    parse(Configuration, configuration).require_usable(limits)
    return Identity(digest_of(manifest), digest_of(configuration))


async def fetch(source: Source, jail: Jail, expected: str | None) -> tuple[Configuration, Path]:
    """Returns the folder in which each layer is a plain tar, named for its digest."""
    source = await _opened(source, jail, jail.limits.size)
    folder = jail.downloads / "image"
    flags = ("--quiet", "--remove-signatures", "--dest-decompress", "--retry-times=3")
    await _skopeo(source, jail, "copy", *flags, target=f"dir:{folder}")
    await remove(jail.downloads / _UNWRAPPED)
    manifest = parse(Manifest, (folder / "manifest.json").read_bytes())
    manifest.require_usable()
    assert manifest.config, "skopeo copies one image of an index"
    content = (folder / manifest.config.digest.removeprefix("sha256:")).read_bytes()
    if expected not in (None, digest_of(content)):
        raise ImageError("it has changed since the task was submitted. Submit the task again")
    configuration = parse(Configuration, content)
    configuration.require_usable(jail.limits)
    return configuration, folder


async def _opened(source: Source, jail: Jail, largest: int) -> Source:
    """As a registry's image, a layout, or a tar from docker, which skopeo reads without unpacking it."""
    if source.is_remote:
        return source
    path = Path(source.location)
    if not (path.is_dir() or path.is_file()):
        raise ImageError("there is no such file or folder. Check the path")
    if source.transport in ("oci", "docker-archive") or path.is_dir():
        return replace(source, transport="docker-archive" if source.transport == "docker-archive" else "oci")
    if source.transport is None:
        try:
            await _skopeo(docker := replace(source, transport="docker-archive"), jail, "inspect", "--raw")
            return docker
        except ImageError as error:
            if "manifest.json" not in str(error):
                raise
    layout = str(jail.downloads / _UNWRAPPED)
    await jail.step("unwrap", archive=str(path), layout=layout, largest=largest, limits=asdict(jail.limits))
    return replace(source, transport="oci", location=layout)


async def _require_usable(manifest: Manifest, source: Source, jail: Jail) -> None:
    if manifest.manifests is None or manifest.config:
        return manifest.require_usable()
    for digest in manifest.candidates():
        if source.is_remote:
            content = await _skopeo(replace(source, name=digest), jail, "inspect", "--raw")
        else:  # skopeo can name only what the layout's own index lists
            blob = Path(source.location, "blobs", *digest.split(":"))
            content = _bytes(await jail.run("head", f"-c{MAX_SIZE}", blob)) if blob.is_file() else b""
        if digest_of(content) != digest:
            raise ImageError(f"it lists an image for {PLATFORM} that it lacks. Save it for that platform")
        parse(Manifest, content).require_usable()
    return None


def _bytes(printed: str) -> bytes:
    return printed.encode(errors="surrogateescape")


async def _skopeo(source: Source, jail: Jail, command: str, *flags: str, target: str | None = None) -> bytes:
    require([_SKOPEO], "reading it")
    side = "--src-" if target else "--"
    argv = ["skopeo", "--override-os=linux", "--override-arch=amd64", f"--tmpdir={jail.downloads}"]
    argv += [*([] if _SIGNATURE_POLICY.exists() else ["--insecure-policy"]), command, *flags]
    if source.is_remote:
        argv += [f"{side}authfile=/dev/stdin" if source.login else f"{side}no-creds"]
        argv += [f"{side}tls-verify=false"] if source.insecure else []
    argv += [_spelled(source, jail), *([target] if target else [])]
    env = {name: value for name, value in source.environment.items() if name.upper() in _PASSED}
    with open(os.memfd_create("login"), "w+b", buffering=0) as login:  # on no disk, and in no argv
        login.write((source.login or "").encode())
        try:
            printed = await jail.run(*argv, env=env, network=source.is_remote, stdin=login)
        except ProgramFailed as failure:
            raise _explained(failure, source, jail) from None
    return _bytes(printed)


def _spelled(source: Source, jail: Jail) -> str:
    if source.is_remote:
        name = source.name or "latest"
        return f"docker://{source.location}{'@' if name.startswith('sha256:') else ':'}{name}"
    link = jail.folder / "source"  # skopeo would split the real path at a colon
    link.unlink(missing_ok=True)
    link.symlink_to(source.location)
    return f"{source.transport}:{link.name}{f':{source.name}' if source.name else ''}"


def _explained(failure: ProgramFailed, source: Source, jail: Jail) -> ImageError:
    found = _MESSAGE.search(failure.said)
    said = (found[1] if found else failure.said).replace('\\"', '"').replace(f"{jail.folder}/", "")
    said = re.sub(r'^(Error )?(parsing image name "[^"]*"|initializing source \S+): ', "", said)
    otherwise = "Try again later" if source.is_remote else "Give an OCI layout, or a tar from `docker save`"
    advice = next((text for sign, text in _ADVICE.items() if re.search(sign, said, re.I)), otherwise)
    return ImageError(f"it could not be read ({said[:400]}). {advice}")
