"""Files that every node can reach: an S3 bucket for a fleet, and a folder for one machine. Calls block."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Protocol

from taskcell.core.errors import NotFound
from taskcell.fleet.errors import Unavailable
from taskcell.policy.operator import Place
from taskcell.proof import s3
from taskcell.proof.files import write_durably

_ABSENT = ("404", "NoSuchKey")


class StoreUnavailable(Unavailable):
    """The same call may succeed later."""


@dataclass(frozen=True)
class Stored:
    key: str
    size: int
    modified: datetime


class Objects(Protocol):
    """Keys are made by the host, of plain words and slashes. An object appears whole or not at all."""

    def put(self, key: str, file: IO[bytes]) -> None:
        """From the file's start."""

    def get(self, key: str, into: IO[bytes]) -> None:
        """Raises `NotFound`."""

    def has(self, key: str) -> bool: ...

    def list(self, prefix: str) -> Iterator[Stored]:
        """In the order of their keys."""

    def delete(self, key: str) -> None:
        """Of a missing key too."""

    def url(self, key: str) -> str: ...


class FolderObjects:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, key: str, file: IO[bytes]) -> None:
        file.seek(0)
        with self._disk():
            (self._folder / key).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_durably(self._folder / key, file)

    def get(self, key: str, into: IO[bytes]) -> None:
        if not self.has(key):
            raise NotFound(f"{self.url(key)} does not exist")
        with self._disk(), (self._folder / key).open("rb") as file:
            shutil.copyfileobj(file, into)

    def has(self, key: str) -> bool:
        return (self._folder / key).is_file()

    def list(self, prefix: str) -> Iterator[Stored]:
        for path in sorted(self._folder.rglob("[!.]*")):
            if (key := str(path.relative_to(self._folder))).startswith(prefix) and path.is_file():
                status = path.stat()
                yield Stored(key, status.st_size, datetime.fromtimestamp(status.st_mtime, UTC))

    def delete(self, key: str) -> None:
        with self._disk():
            (self._folder / key).unlink(missing_ok=True)

    def url(self, key: str) -> str:
        return str(self._folder / key)

    @contextmanager
    def _disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreUnavailable(f"cannot use {self._folder}: {error.strerror}; check that disk") from None


class BucketObjects:
    def __init__(self, place: Place) -> None:
        self._place = place
        self._root = f"{place.prefix}/".lstrip("/")
        with self._translated():
            self._s3 = s3.client_for(place)

    def put(self, key: str, file: IO[bytes]) -> None:
        file.seek(0)
        with self._translated():
            self._s3.upload_fileobj(_KeptOpen(file), self._place.bucket, self._root + key)  # type: ignore[arg-type]

    def get(self, key: str, into: IO[bytes]) -> None:
        with self._translated(key):
            self._s3.download_fileobj(self._place.bucket, self._root + key, into)

    def has(self, key: str) -> bool:
        first = next(self.list(key), None)  # HEAD cannot tell a missing key from a missing bucket
        return first is not None and first.key == key

    def list(self, prefix: str) -> Iterator[Stored]:
        pages = self._s3.get_paginator("list_objects_v2")
        with self._translated():
            for page in pages.paginate(Bucket=self._place.bucket, Prefix=self._root + prefix):
                for each in page.get("Contents", ()):
                    yield Stored(each["Key"].removeprefix(self._root), each["Size"], each["LastModified"])

    def delete(self, key: str) -> None:
        with self._translated():
            self._s3.delete_object(Bucket=self._place.bucket, Key=self._root + key)

    def url(self, key: str) -> str:
        return f"{self._place.url}/{key}"

    @contextmanager
    def _translated(self, wanted: str | None = None) -> Iterator[None]:
        try:
            yield
        except s3.failures() as failure:
            if wanted and s3.code_of(failure) in _ABSENT:
                raise NotFound(f"{self.url(wanted)} does not exist") from None
            raise StoreUnavailable(
                f"cannot use the fleet's bucket, {self._place.url}: {s3.explain(failure)}"
            ) from None


class _KeptOpen:
    """boto3 closes the file that it uploads, and a caller may need to try again."""

    def __init__(self, file: IO[bytes]) -> None:
        self.read, self.seek, self.tell = file.read, file.seek, file.tell

    def close(self) -> None:
        pass
