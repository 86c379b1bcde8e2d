"""The stores that OpenSSL, GnuTLS, Go and rustls read."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence

from taskcell_guest.writing import replace, write_all

FOLDER = "/etc/ssl/certs"
BUNDLE = f"{FOLDER}/ca-certificates.crt"
ADDED = "/etc/ssl/taskcell.pem"  # ours alone, for a client that has the public ones built in
_OTHER_BUNDLES = ("/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem")
# Installing a package may rebuild every store. What is here survives that, and reaches a new JDK too.
_SOURCES = "/usr/local/share/ca-certificates/taskcell"


def withdraw() -> list[bytes]:
    """Remove the files and links of an earlier `install`. Returns its PEMs, still in the bundles."""
    stale = []
    for name in os.listdir(_SOURCES) if os.access(_SOURCES, os.F_OK) else ():
        source, subject = f"{_SOURCES}/{name}", name.partition("-")[0]
        links = [*itertools.takewhile(_is_taken, _slots(subject)), _named(name)]
        for link in [link for link in links if os.path.exists(link) and os.path.samefile(link, source)]:
            os.unlink(link)
        stale.append(read(source))
        os.unlink(source)
    return stale


def install(fresh: Sequence[tuple[str, bytes]], stale: Sequence[bytes], public: Callable[[], bytes]) -> None:
    for folder in (FOLDER, _SOURCES):
        if not os.access(folder, os.F_OK):
            os.makedirs(folder)
    for number, (subject, pem) in enumerate(fresh):
        name = f"{subject}-{number}.crt"
        replace(source := f"{_SOURCES}/{name}", pem)
        os.symlink(source, next(itertools.filterfalse(_is_taken, _slots(subject))))
        if _is_taken(_named(name)):
            os.unlink(_named(name))
        os.symlink(source, _named(name))
    added = b"".join(pem for _, pem in fresh)
    rehearsed = not stale and os.access(ADDED, os.F_OK)
    replace(ADDED, added)
    if not os.access(BUNDLE, os.F_OK):
        _write(BUNDLE, public())
    others = {os.path.realpath(path) for path in _OTHER_BUNDLES if os.access(path, os.F_OK)}
    for bundle in (*(other for other in others if not os.path.samefile(other, BUNDLE)), BUNDLE):
        # Only then is it on the scratch disk already. To copy it up costs more than to write it anew.
        _append(bundle, added) if rehearsed else _amend(bundle, stale, added)


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def _slots(subject: str) -> Iterator[str]:
    """OpenSSL tries these in turn, up to the first that is missing."""
    return (f"{FOLDER}/{subject}.{number}" for number in itertools.count())


def _named(source: str) -> str:
    """Debian fills a new JDK's store from these links."""
    return f"{FOLDER}/{source.removesuffix('.crt')}.pem"


def _is_taken(path: str) -> bool:
    return os.access(path, os.F_OK, follow_symlinks=False)


def _append(bundle: str, added: bytes) -> None:
    with open(bundle, "ab", buffering=0) as file:
        write_all(file.fileno(), added)


def _amend(bundle: str, stale: Sequence[bytes], added: bytes) -> None:
    kept = read(bundle)
    for pem in stale:
        kept = kept.replace(pem, b"")
    _write(bundle, kept, b"" if kept.endswith(b"\n") else b"\n", added)


def _write(path: str, *pieces: bytes) -> None:
    """Through a link, since several names may lead to one bundle."""
    with open(path, "wb") as file:
        file.writelines(pieces)
