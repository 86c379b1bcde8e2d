"""Each JDK's `cacerts`, written as JKS, which every Java reads whatever its default type."""

import binascii
import hashlib
import io
import os
import re
import struct
from pathlib import Path

from taskcell_guest.trust.openssl import BUNDLE, read

_SYSTEM_STORES = ("/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts")
_PLACES = ("/usr/lib/jvm", "/usr/java", "/usr/local", "/opt")  # that hold JDKs, as each folder in /opt may
_STANDARD = ("bin", "etc", "games", "include", "lib", "libexec", "man", "sbin", "share", "src")
_NO_JDKS = frozenset(["/opt/taskcell", *(f"/usr/local/{name}" for name in _STANDARD)])
_IN_A_HOME = ("lib/security/cacerts", "jre/lib/security/cacerts")
_MAGIC = struct.pack(">II", 0xFEEDFEED, 2)
_TRUSTED = (2).to_bytes(4)  # the tag of an entry that is a certificate
_SEAL = "changeit".encode("utf-16-be") + b"Mighty Aphrodite"  # the JDK's password, and the format's salt
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----([^-]+)-----END")
# PKCS #12: the OID of an X.509 certificate bag, then the headers of its value, which end with the length.
_BAG = re.compile(rb"\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01\xa0\x82..\x04\x82(..)", re.DOTALL)

Entries = dict[bytes, bytes]
"""Certificates in DER, by alias."""


def install(fresh: bytes, stale: bytes) -> None:
    """Both are PEM. A store that cannot be read, as an encrypted one, starts again from the system's."""
    homes = [home for place in (*_PLACES, *_inside("/opt")) for home in _inside(place)]
    stores = (*_SYSTEM_STORES, *(f"{home}/{store}" for home in homes for store in _IN_A_HOME))
    for path in {os.path.realpath(store) for store in stores if os.access(store, os.F_OK)}:
        if os.path.isfile(path):
            Path(path).write_bytes(amend(read(path), fresh, stale, read(BUNDLE)))


def _inside(folder: str) -> list[str]:
    """Not `glob`, which takes longer on an emulated CPU than all the rest."""
    names = os.listdir(folder) if os.access(f"{folder}/", os.F_OK) else ()
    return [path for name in names if (path := f"{folder}/{name}") not in _NO_JDKS]


def amend(store: bytes, fresh: bytes, stale: bytes, bundle: bytes) -> bytes:
    entries = _read_jks(store) or _read_pkcs12(store) or _named(_decode(bundle))
    withdrawn = set(_decode(stale))
    kept = {alias: der for alias, der in entries.items() if der not in withdrawn}
    return _write_jks(kept | _named(_decode(fresh)))


def _decode(pems: bytes) -> list[bytes]:
    return [binascii.a2b_base64(body) for body in _PEM.findall(pems)]


def _named(certificates: list[bytes]) -> Entries:
    return {hashlib.sha256(der).hexdigest()[:32].encode(): der for der in certificates}


def _read_jks(store: bytes) -> Entries:
    """Up to the first entry that is not a certificate."""
    source, entries = io.BytesIO(store), {}

    def field(width: int) -> bytes:
        return source.read(int.from_bytes(source.read(width)))

    if source.read(len(_MAGIC)) == _MAGIC:
        for _ in range(int.from_bytes(source.read(4))):
            if source.read(4) != _TRUSTED:
                break
            alias, _date, _kind, der = field(2), source.read(8), field(2), field(4)
            entries[alias] = der
    return entries


def _read_pkcs12(store: bytes) -> Entries:
    """Since Java 18 the store has no password, and its certificates lie in the clear."""
    return _named([store[bag.end() : bag.end() + int.from_bytes(bag[1])] for bag in _BAG.finditer(store)])


def _write_jks(entries: Entries) -> bytes:
    parts = [_MAGIC, len(entries).to_bytes(4)]
    for alias, der in entries.items():
        parts += (_TRUSTED, len(alias).to_bytes(2), alias, bytes(8), b"\0\5X.509", len(der).to_bytes(4), der)
    body = b"".join(parts)
    return body + hashlib.sha1(_SEAL + body).digest()
