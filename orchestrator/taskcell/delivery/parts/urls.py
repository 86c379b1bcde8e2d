"""What a URL in `.gitmodules` or `.lfsconfig` stands for. No I/O."""

import posixpath
import re

from taskcell.core.errors import BadInput
from taskcell.core.remote import Remote, is_url
from taskcell.delivery.access import Access
from taskcell.delivery.parts.errors import Unavailable


def locate(url: str | None, parent: Remote | None, forge: Access | None) -> Remote:
    """Always on HTTPS, unless it is on loopback. No error quotes the URL, which may hold a login."""
    if not url:
        raise Unavailable(".gitmodules gives it no URL")
    if url.startswith(("./", "../")):
        if parent is None:
            raise Unavailable("its URL is relative, and the repository has no origin on a forge")
        return _parsed(f"{parent.origin}/{posixpath.normpath(f'{parent.path}/{url}')}")
    if not is_url(url):
        raise Unavailable("its URL is a path, and the host reads none that a repository names")
    remote = _parsed(re.sub(r"^(git|http)://", "https://", url))
    if url.startswith("http://") and remote.is_loopback:
        return _parsed(url)
    if forge and remote.host == forge.remote.host and not url.startswith(("http://", "https://")):
        # Over SSH, a forge's repositories have neither its web port nor the path that it is served under.
        return _parsed(f"{forge.forge.root if forge.forge else forge.remote.origin}/{remote.path}")
    return remote


def is_own_server(lfs_url: str | None, remote: Remote) -> bool:
    """Whether a URL in `.lfsconfig` is only what git-lfs would have worked out."""
    return lfs_url in (None, f"{remote.url}.git/info/lfs", f"{remote.url}/info/lfs")


def _parsed(url: str) -> Remote:
    try:
        return Remote.parse(url)
    except BadInput:
        raise Unavailable("its URL does not have the form https://HOST/OWNER/NAME") from None
