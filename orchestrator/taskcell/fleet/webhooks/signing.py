"""A webhook's secret, and the symmetric (`v1`) signature of the Standard Webhooks specification."""

import base64
import hmac
import secrets

from pydantic import SecretStr

from taskcell.fleet.access.vault import Vault

_PREFIX = "whsec_"


def new_secret() -> SecretStr:
    return SecretStr(_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode())


def encrypted(vault: Vault, webhook: str, secret: SecretStr) -> bytes:
    ciphertext = vault.encrypt(f"webhook {webhook}", {"secret": secret})
    assert ciphertext is not None
    return ciphertext


def decrypted(vault: Vault, webhook: str, ciphertext: bytes) -> SecretStr:
    return vault.decrypt(f"webhook {webhook}", ciphertext)["secret"]


def signed_headers(secret: SecretStr, delivery: str, timestamp: int, body: bytes) -> dict[str, str]:
    key = base64.b64decode(secret.get_secret_value().removeprefix(_PREFIX))
    signature = hmac.digest(key, f"{delivery}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": delivery,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
