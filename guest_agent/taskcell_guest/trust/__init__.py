"""Adds certificate authorities to an image's trust stores, with none of the image's own tools.

    openssl     the system's bundles and hashed folder
    java        each JDK's `cacerts`

A disk may have been equipped before, by another run. That run's authorities are taken out again.
All of it runs inside the image, and so must not import.
"""

from collections.abc import Callable, Sequence

from taskcell_guest.trust import java, openssl


def install(authorities: Sequence[tuple[str, str]], public: Callable[[], bytes]) -> None:
    """Each is a subject hash and a PEM. `public` gives the bundle for an image that has none."""
    stale = openssl.withdraw()
    fresh = [(subject, pem.encode()) for subject, pem in authorities]
    openssl.install(fresh, stale, public)
    java.install(b"".join(pem for _, pem in fresh), b"".join(stale))
