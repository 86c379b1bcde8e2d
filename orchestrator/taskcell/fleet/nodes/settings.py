"""What makes a home part of a fleet: `fleet.yaml`, and the key that all of the fleet's nodes share."""

import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Self

import yaml
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import AfterValidator, ConfigDict, Field

from taskcell.core.documents import read_document
from taskcell.core.errors import BadInput, TaskcellError
from taskcell.core.home import Home
from taskcell.core.units import Duration
from taskcell.core.value import Value
from taskcell.policy.operator import Place
from taskcell.proof.files import write_durably

KEY_FILE = "fleet.key"  # in the home's keys


def _postgresql(url: str) -> str:
    if not re.fullmatch(r"postgres(ql)?://[!-~]+", url):
        raise ValueError("write a PostgreSQL URL, like postgresql://taskcell@db.internal/taskcell")
    return url


class FleetSettings(Value):
    model_config = ConfigDict(hide_input_in_errors=True)

    database: Annotated[str, Field(max_length=2048, repr=False), AfterValidator(_postgresql)]
    bucket: Place
    lease: Annotated[Duration, Field(ge=3, le=3600)] = 30.0  # a host that is silent for so long is lost
    attempts: Annotated[int, Field(ge=1, le=10, strict=True)] = 3  # runs of one task, if hosts are lost


def load_settings(home: Home) -> FleetSettings:
    path = home.fleet_settings
    if not path.exists():
        raise BadInput(
            f"there is no {path}; `taskcell fleet init` starts a fleet. To join one, copy {path.name} "
            f"and keys/{KEY_FILE} from one of its nodes, or run `taskcell host add` there"
        )
    return read_document(FleetSettings, path)


def save_settings(home: Home, settings: FleetSettings) -> None:
    """Only its owner may read it, since the URL may hold a password."""
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    text = yaml.safe_dump(settings.model_dump(mode="json", exclude_defaults=True), sort_keys=False)
    write_durably(home.fleet_settings, text.encode(), mode=0o600, replace=False)


@dataclass(frozen=True)
class FleetKey:
    _secret: bytes = field(repr=False)

    @classmethod
    def load(cls, home: Home) -> Self:
        path = home.keys / KEY_FILE
        advice = "copy it from another node of the fleet"
        try:
            text = path.read_bytes().strip()
        except OSError as error:
            raise TaskcellError(f"cannot read {path}: {error.strerror}; {advice}") from None
        if not re.fullmatch(rb"[0-9a-fA-F]{64}", text):
            raise TaskcellError(f"{path} does not hold 64 hex digits; {advice}")
        return cls(bytes.fromhex(text.decode()))

    @classmethod
    def load_or_create(cls, home: Home) -> Self:
        if not os.path.lexists(path := home.keys / KEY_FILE):
            home.keys.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError):
                write_durably(path, secrets.token_hex(32).encode() + b"\n", mode=0o600, replace=False)
        return cls.load(home)

    def derive(self, purpose: str) -> bytes:
        """32 bytes that say nothing of those for any other purpose."""
        return HKDF(SHA256(), 32, salt=None, info=f"taskcell {purpose}".encode()).derive(self._secret)
