"""A client for an S3 bucket, and its failures in words. The anchor and a fleet's store both use it.

boto3 is slow to load and most commands never need it, so each function imports it.
"""

from typing import TYPE_CHECKING

from taskcell.core.text import one_line
from taskcell.policy.operator import Place

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_CONNECT, _READ = 5, 30  # seconds
_TRIES = 2
_CONNECTIONS = 64


def client_for(place: Place) -> "S3Client":
    """Its calls block, for a bounded time."""
    import boto3
    from botocore.config import Config

    config = Config(
        connect_timeout=_CONNECT,
        read_timeout=_READ,
        retries={"mode": "standard", "total_max_attempts": _TRIES},
        max_pool_connections=_CONNECTIONS,
    )
    return boto3.Session(region_name=place.region).client("s3", endpoint_url=place.endpoint, config=config)


def failures() -> tuple[type[Exception], ...]:
    """All that making or calling a client raises. A malformed endpoint is a `ValueError`."""
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError

    return (Boto3Error, BotoCoreError, ClientError, ValueError)


def code_of(failure: Exception) -> str | None:
    """None unless the server answered."""
    from botocore.exceptions import ClientError

    if not isinstance(failure, ClientError):
        return None
    return failure.response.get("Error", {}).get("Code") or "no reason given"


def explain(failure: Exception) -> str:
    """The cause and the fix."""
    from botocore.exceptions import NoCredentialsError

    if isinstance(failure, NoCredentialsError):
        return (
            "there is no login; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or put them in ~/.aws/credentials"
        )
    if code := code_of(failure):
        return f"it answered {one_line(code, 80)}; check the bucket's name, the login and its permissions"
    return f"{one_line(str(failure), 200)}; check the endpoint and the AWS settings"
