"""How the host reaches one remote repository: with which token, through which proxy, trusting which CAs."""

import base64
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import httpx
from pydantic import SecretStr

from taskcell.core.authorities import CA_FILE_VARIABLES
from taskcell.core.remote import TOKEN_VARIABLES, Remote
from taskcell.core.task import ForgeAddress
from taskcell.gateway.redaction import Redactor
from taskcell.gateway.upstream import proxy_for, trust

_CA_FILES = ("GIT_SSL_CAINFO", *CA_FILE_VARIABLES)
_TIMEOUT = httpx.Timeout(60, connect=10)


@dataclass(frozen=True)
class Access:
    remote: Remote
    forge: ForgeAddress | None = None
    token: SecretStr | None = None
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls,
        remote: Remote,
        forge: ForgeAddress | None,
        credentials: Mapping[str, SecretStr],
        environment: Mapping[str, str],
    ) -> "Access":
        """Of all the credentials, only the token of the forge's own kind is taken."""
        given = credentials.get(TOKEN_VARIABLES[forge.kind]) if forge else None
        token = given.get_secret_value().strip() if given else ""
        return cls(remote, forge, SecretStr(token) if token else None, environment)

    @property
    def variable(self) -> str:
        """For messages."""
        return TOKEN_VARIABLES[self.forge.kind] if self.forge else "the forge's token"

    @property
    def git_url(self) -> str:
        return f"{self.remote.url}.git"  # without the suffix, GitLab redirects

    @property
    def git_settings(self) -> dict[str, str]:
        settings = {
            f"protocol.{urlsplit(self.git_url).scheme}.allow": "always",
            "http.followRedirects": "false",  # git would send the header below to the new host
            "http.lowSpeedLimit": "1",
            "http.lowSpeedTime": "120",
            "http.proxy": self._proxy(self.git_url) or "",
        }
        if self.token:
            settings[f"http.{self.git_url}.extraHeader"] = f"Authorization: {self.authorization}"
        if path := self._ca_file:
            settings["http.sslCAInfo"] = path
        if os.path.isdir(folder := self.environment.get("SSL_CERT_DIR", "")):
            settings["http.sslCAPath"] = folder
        return settings

    @property
    def authorization(self) -> str:
        """What git and LFS send, if there is a token."""
        return f"Basic {self._basic}"

    def client(self, url: str) -> httpx.AsyncClient:
        """Blocks while it loads certificates. It carries no token by itself."""
        context = trust(self.environment)
        if path := self._ca_file:
            context.load_verify_locations(path)
        return httpx.AsyncClient(
            verify=context,
            proxy=self._proxy(url),
            trust_env=False,
            follow_redirects=False,
            timeout=_TIMEOUT,
            headers={"User-Agent": "taskcell", "Accept": "application/json"},
        )

    @property
    def secrets(self) -> tuple[str, ...]:
        """Each spelling that a server or a proxy could send back."""
        password = urlsplit(self._proxy(self.git_url) or "").password
        spellings = (self._basic, self.token.get_secret_value()) if self.token else ()
        return (*spellings, *([password] if password else []))

    def redacted(self, text: str) -> str:
        for secret in self.secrets:
            text = Redactor(SecretStr(secret)).text(text)
        return text

    @property
    def _basic(self) -> str:
        assert self.token
        user = "x-access-token" if self.forge and self.forge.kind == "github" else "oauth2"
        return base64.b64encode(f"{user}:{self.token.get_secret_value()}".encode()).decode()

    @property
    def _ca_file(self) -> str | None:
        return next(filter(os.path.isfile, (self.environment.get(name, "") for name in _CA_FILES)), None)

    def _proxy(self, url: str) -> str | None:
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        return proxy_for(parts.scheme, parts.hostname or "", port, self.environment)
