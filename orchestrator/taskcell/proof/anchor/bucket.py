"""An S3 bucket with Object Lock. Every call blocks, for a bounded time, and fails as `BucketError`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import IO

from taskcell.core.errors import TaskcellError
from taskcell.core.text import one_line
from taskcell.core.units import MIB
from taskcell.policy.operator import Anchor, Place
from taskcell.proof import s3

_PAGE = 1000  # versions
_MAX_VERSIONS = 100_000  # of one run's objects, delete markers included


class BucketError(TaskcellError):
    """The bucket cannot be used now, whatever it holds."""


@dataclass(frozen=True)
class Version:
    name: str  # within its run
    key: str
    id: str
    size: int
    stored: datetime  # by the bucket's clock


@dataclass(frozen=True)
class Listing:
    versions: list[Version]  # oldest first
    delete_markers: int


@dataclass(frozen=True)
class Lock:
    mode: str
    until: datetime


class Bucket:
    def __init__(self, place: Place) -> None:
        self._place = place
        with self._translated("open"):
            self._s3 = s3.client_for(place)

    def close(self) -> None:
        self._s3.close()

    def require_lock(self) -> None:
        with self._translated("read the lock settings of"):
            answer = self._s3.get_object_lock_configuration(Bucket=self._place.bucket)
        if answer.get("ObjectLockConfiguration", {}).get("ObjectLockEnabled") != "Enabled":
            raise self._unlocked()

    def put(self, run: str, name: str, content: IO[bytes], terms: Anchor) -> None:
        from boto3.s3.transfer import TransferConfig

        extra = {
            "ObjectLockMode": terms.mode.upper(),
            "ObjectLockRetainUntilDate": datetime.now(UTC) + timedelta(seconds=terms.retention),
            "ChecksumAlgorithm": "CRC32",  # S3 locks nothing that comes without a checksum
        }
        # A pool's threads would be waited for when the process exits.
        transfer = TransferConfig(use_threads=False, preferred_transfer_client="classic")
        with self._translated("write to"):
            self._s3.upload_fileobj(
                content, self._place.bucket, self._folder(run) + name, ExtraArgs=extra, Config=transfer
            )

    def list(self, run: str) -> Listing:
        """Every version, since a lock stops neither an overwrite nor a delete marker."""
        folder, markers = self._folder(run), 0
        versions: list[Version] = []
        with self._translated("list the versions in"):
            pages = self._s3.get_paginator("list_object_versions").paginate(
                Bucket=self._place.bucket, Prefix=folder, PaginationConfig={"PageSize": _PAGE}
            )
            for number, page in enumerate(pages):
                markers += len(page.get("DeleteMarkers", ()))
                versions += [
                    Version(v["Key"][len(folder) :], v["Key"], v["VersionId"], v["Size"], v["LastModified"])
                    for v in page.get("Versions", ())
                ]
                if max(number, len(versions) + markers) > _MAX_VERSIONS:
                    raise BucketError(
                        f"{self._place.url} has over {_MAX_VERSIONS} versions for run {run}, which is too "
                        "many to compare; find out who else writes there"
                    )
        return Listing(sorted(versions, key=lambda version: version.stored), markers)

    def read(self, version: Version, into: IO[bytes]) -> Lock | None:
        """Never more than its listed size. A lock is shown only to a login with s3:GetObjectRetention."""
        with self._translated("read from"):
            answer = self._s3.get_object(Bucket=self._place.bucket, Key=version.key, VersionId=version.id)
            with closing(answer["Body"]) as body:
                left = version.size
                while left and (chunk := body.read(min(left, MIB))):
                    left -= into.write(chunk)
        if left:
            raise BucketError(f"{self._place.url} sent only a part of {one_line(version.name)}; try again")
        mode, until = answer.get("ObjectLockMode"), answer.get("ObjectLockRetainUntilDate")
        return Lock(mode.lower(), until) if mode and until else None

    def _folder(self, run: str) -> str:
        return f"{self._place.prefix}/{run}/".lstrip("/")

    def _unlocked(self) -> BucketError:
        return BucketError(
            f"the bucket {self._place.bucket} has no Object Lock, so a copy there would prove nothing; "
            "turn it on, or name a bucket that has it"
        )

    @contextmanager
    def _translated(self, action: str) -> Iterator[None]:
        try:
            yield
        except s3.failures() as failure:
            if s3.code_of(failure) == "ObjectLockConfigurationNotFoundError":
                raise self._unlocked() from None
            raise BucketError(f"cannot {action} {self._place.url}: {s3.explain(failure)}") from None
