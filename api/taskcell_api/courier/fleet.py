"""What a courier asks of a client."""

from pathlib import Path
from typing import Protocol

from taskcell.core.upload import Upload


class Fleet(Protocol):
    def upload(self, file: Path, after: str | None = None) -> Upload: ...

    def recent_uploads(self) -> tuple[Upload, ...]: ...

    def find_upload(self, repo: str) -> Upload | None: ...

    def keys(self) -> str: ...

    def download_bundle(self, task: str, folder: Path) -> None: ...

    def acceptance(self, task: str) -> bytes: ...
