"""Settings for a process that is all ours. Never for one that only imports the client."""

import atexit
import gc
import os
import sys

_ALLOCATIONS_BETWEEN_COLLECTIONS = 25_000


def start_quickly() -> None:
    """Call it before the large imports. It halves the CPU time that loading and unloading them takes."""
    # Imports make few dead cycles, but at the default rate the collector walks their objects many times over.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # and once more on the way out
    # pydantic would read every installed package's metadata in search of plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # httpx loads its own command line, with click, rich and pygments, unless that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
