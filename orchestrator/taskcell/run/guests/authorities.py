"""Certificate authorities for a guest: which ones the host adds, and what OpenSSL files them under."""

import functools
import hashlib
import os
import re
import ssl
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import certifi
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from taskcell.core.authorities import CA_FILE_VARIABLES

_DEBIAN_PUBLIC = Path("/usr/share/ca-certificates/mozilla")
_HASHED = re.compile(r".{8}\.[0-9]")
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")

_UTF8_STRING, _SEQUENCE, _SET = 0x0C, 0x30, 0x31
# The ASN.1 string types that OpenSSL folds before it hashes a name.
_CODECS = {0x0C: "utf-8", 0x13: "latin-1", 0x14: "latin-1", 0x16: "latin-1", 0x1A: "latin-1"}
_CODECS |= {0x1C: "utf-32-be", 0x1E: "utf-16-be"}


def host_extra_cas(environment: Mapping[str, str] = os.environ) -> bytes:
    """In PEM, what this host trusts beyond the public authorities. Blocks while it reads.

    A tunnelled server shows the guest its own chain, so the guest must trust these too. Only certificates
    are taken from the files, which may hold keys as well.
    """
    defaults = ssl.get_default_verify_paths()
    folders = environment.get("SSL_CERT_DIR", defaults.openssl_capath).split(os.pathsep)
    files = [name for name in (defaults.cafile, *map(environment.get, CA_FILE_VARIABLES)) if name]
    for folder in filter(None, folders):
        with suppress(OSError):
            files += [f"{folder}/{name}" for name in os.listdir(folder) if _HASHED.match(name)]
    return _extra_among(frozenset(map(_stamped, files)))


def _stamped(path: str) -> tuple[str, object]:
    """With something that changes whenever the file does."""
    try:
        status = os.stat(path)
    except OSError:
        return path, None
    return path, (status.st_ino, status.st_size, status.st_ctime_ns)


@functools.lru_cache(maxsize=8)
def _extra_among(stamped: frozenset[tuple[str, object]]) -> bytes:
    files = [Path(path) for path, _ in stamped]
    public = _bodies([Path(certifi.where()), *_DEBIAN_PUBLIC.glob("*.crt")])
    extra = []
    for body in sorted(_bodies(files) - public):
        with suppress(ValueError, x509.InvalidVersion), warnings.catch_warnings(action="ignore"):
            pem = b"-----BEGIN CERTIFICATE-----\n%b\n-----END CERTIFICATE-----\n" % body
            extra.append(x509.load_pem_x509_certificate(pem).public_bytes(Encoding.PEM))
    return b"".join(extra)


def _bodies(files: Iterable[Path]) -> set[bytes]:
    bodies: set[bytes] = set()
    for file in set(files):
        with suppress(OSError):
            bodies.update(b"".join(body.split()) for body in _PEM.findall(file.read_bytes()))
    return bodies


def subject_hash(certificate: x509.Certificate) -> str:
    """What `openssl x509 -subject_hash` prints: the certificate's name in a hashed folder."""
    ((_, name),) = _elements(certificate.subject.public_bytes())
    canonical = b"".join(
        _encode(_SET, b"".join(sorted(_fold(attribute) for _, attribute in _elements(part))))
        for _, part in _elements(name)
    )
    return hashlib.sha1(canonical, usedforsecurity=False).digest()[3::-1].hex()


def _fold(attribute: bytes) -> bytes:
    oid, (tag, value) = _elements(attribute)
    if codec := _CODECS.get(tag):
        tag, value = _UTF8_STRING, b" ".join(value.decode(codec).encode().lower().split())
    return _encode(_SEQUENCE, _encode(*oid) + _encode(tag, value))


def _elements(der: bytes) -> Iterator[tuple[int, bytes]]:
    """The tag and content of each. The DER is `cryptography`'s own output."""
    while der:
        start, length = 2, der[1]
        if length & 0x80:
            start += length & 0x7F
            length = int.from_bytes(der[2:start])
        yield der[0], der[start : start + length]
        der = der[start + length :]


def _encode(tag: int, content: bytes) -> bytes:
    if len(content) < 0x80:
        return bytes((tag, len(content))) + content
    length = len(content).to_bytes((len(content).bit_length() + 7) // 8)
    return bytes((tag, 0x80 | len(length))) + length + content
