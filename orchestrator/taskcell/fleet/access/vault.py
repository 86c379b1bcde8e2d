"""Keeps credentials and stored secrets unreadable to whoever has the database but not the home's keys."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import SecretStr

from taskcell.core.errors import TaskcellError
from taskcell.proof.files import write_durably

_KEY_BYTES = 32
_NONCE_BYTES = 12


class Vault:
    """AES-256-GCM. A ciphertext is bound to a label, such as its task's id, so it cannot be moved."""

    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(key)

    @classmethod
    def load_or_create(cls, keys: Path) -> Self:
        path = keys / "credentials.key"
        if not path.exists():
            keys.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError):
                write_durably(path, os.urandom(_KEY_BYTES), mode=0o600, replace=False)
        key = path.read_bytes()
        if len(key) != _KEY_BYTES:
            raise TaskcellError(
                f"{path} is damaged; restore it from a backup, or delete it and then store each secret, "
                "add each webhook and submit each queued task again"
            )
        return cls(key)

    def encrypt(self, label: str, credentials: Mapping[str, SecretStr]) -> bytes | None:
        if not credentials:
            return None
        plain = json.dumps({name: value.get_secret_value() for name, value in credentials.items()})
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain.encode(), label.encode())

    def decrypt(self, label: str, ciphertext: bytes | None) -> dict[str, SecretStr]:
        if ciphertext is None:
            return {}
        try:
            plain = self._cipher.decrypt(ciphertext[:_NONCE_BYTES], ciphertext[_NONCE_BYTES:], label.encode())
        except InvalidTag:
            raise TaskcellError("the task's credentials were encrypted under another key") from None
        return {name: SecretStr(value) for name, value in json.loads(plain).items()}
