"""The console's stylesheets and scripts. They hold nothing private, so they need no sign-in."""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, Response

from taskcell.core.errors import NotFound
from taskcell.proof.summary import stylesheet

PREFIX = "/console/static"

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

router = APIRouter()


@router.get(PREFIX + "/{name}")
async def get_asset(name: str, v: str = "") -> Response:
    if name not in _assets():
        raise NotFound("the console has no such file; reload the page")
    content, version = _assets()[name]
    # During an upgrade, another node may have made the page that asks.
    keep = "max-age=31536000, immutable" if v == version else "no-cache"
    return Response(content, media_type=_TYPES[PurePath(name).suffix], headers={"Cache-Control": keep})


def asset_url(name: str) -> str:
    return f"{PREFIX}/{name}?v={_assets()[name][1]}"


@cache
def _assets() -> dict[str, tuple[bytes, str]]:
    own = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}
    everything = own | {"summary.css": stylesheet().encode()}
    return {name: (content, hashlib.sha256(content).hexdigest()[:12]) for name, content in everything.items()}
