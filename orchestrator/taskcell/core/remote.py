"""A repository's URL, in the one form that is stored, signed and compared."""

import re
from dataclasses import dataclass
from typing import Literal, Self
from urllib.parse import urlsplit

from taskcell.core.errors import BadInput

ForgeKind = Literal["github", "gitlab", "gitea"]

TOKEN_VARIABLES: dict[ForgeKind, str] = {
    "github": "GITHUB_TOKEN",
    "gitlab": "GITLAB_TOKEN",
    "gitea": "GITEA_TOKEN",
}

_PUBLIC_HOSTS: dict[str, ForgeKind] = {
    "github.com": "github",
    "gitlab.com": "gitlab",
    "gitea.com": "gitea",
    "codeberg.org": "gitea",
}
_ALIASES = {"www.github.com": "github.com", "ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}
_LOGIN = re.compile(r"^(\s*[A-Za-z][A-Za-z0-9+.-]*://).*@", re.DOTALL)
_SCP_STYLE = re.compile(r"(?:[^@/]+@)?([^:/@]+):/?(.*)")
_HOST = re.compile(r"[a-z0-9_][a-z0-9_.-]*|[0-9a-f:]+")
_PATH = re.compile(r"(?!\.+/)[\w.~+-]+(/(?!\.+(/|$))[\w.~+-]+)+", re.ASCII)
_UPLOAD = re.compile(r"upload:[0-9a-f]{64}")
_LOOPBACK = re.compile(r"localhost|127(\.\d{1,3}){3}|::1")


def require_token_form(variable: str, token: str) -> None:
    """A forge's token goes into an HTTP header, and into git's settings."""
    if not re.fullmatch(r"[!-~]+", token):
        raise BadInput(f"{variable} holds a space or a character that no token has; copy it again")


def is_url(repo: str) -> bool:
    """As git tells a URL from a path: by a colon before any slash."""
    return ":" in repo.partition("/")[0] and not (repo.startswith("file://") or is_upload(repo))


def is_upload(repo: str | None) -> bool:
    return bool(_UPLOAD.fullmatch(repo or ""))


def without_login(repo: str) -> str:
    """Cuts up to the last `@`, since a password that was pasted in may hold a slash."""
    return repo if repo.startswith("file://") else _LOGIN.sub(r"\1", repo)


@dataclass(frozen=True)
class Remote:
    origin: str  # the scheme, host and port
    host: str
    path: str  # with no `.git`, and no slash at either end

    @classmethod
    def parse(cls, text: str) -> Self:
        """An SSH remote becomes the same host's HTTPS one. No error quotes the text, which may be secret."""
        text = without_login(text.strip())
        if "://" not in text and (scp := _SCP_STYLE.fullmatch(text)):
            text = f"ssh://{scp[1]}/{scp[2]}"
        try:
            parts = urlsplit(text)
            scheme, host, port = parts.scheme, (parts.hostname or "").rstrip("."), parts.port
        except ValueError:
            raise _malformed() from None
        if scheme in ("ssh", "git+ssh"):
            scheme, port = "https", None
        path = parts.path.strip("/").removesuffix(".git")
        plain = _HOST.fullmatch(host) and _PATH.fullmatch(path) and not (parts.query or parts.fragment)
        if scheme not in ("http", "https") or not plain or port == 0:
            raise _malformed()
        if scheme == "http" and not _LOOPBACK.fullmatch(host):
            raise BadInput(f"A token sent to {host} over http could be read on the way. Use its https URL.")
        host = _ALIASES.get(host, host)
        name = f"[{host}]" if ":" in host else host
        usual = port in (None, 443 if scheme == "https" else 80)
        return cls(f"{scheme}://{name}" if usual else f"{scheme}://{name}:{port}", host, path)

    @property
    def url(self) -> str:
        return f"{self.origin}/{self.path}"

    @property
    def is_loopback(self) -> bool:
        return bool(_LOOPBACK.fullmatch(self.host))

    @property
    def public_kind(self) -> ForgeKind | None:
        """Of a hosted service, whose name settles it."""
        return "github" if self.host.endswith(".ghe.com") else _PUBLIC_HOSTS.get(self.host)


def _malformed() -> BadInput:
    return BadInput(
        "The repository's URL is not one that taskcell can use. "
        "Write it as https://HOST/OWNER/NAME, with no query or fragment."
    )
