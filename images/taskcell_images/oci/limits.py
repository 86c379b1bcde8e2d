"""How large an image may be."""

from dataclasses import dataclass

GIB = 2**30


@dataclass(frozen=True)
class Limits:
    size: int = 20 * GIB  # bytes in all layers, unpacked
    files: int = 1_000_000  # in all layers
    layers: int = 256
    depth: int = 100  # of a path, in folders
    environment: int = 64 * 1024  # bytes, which must leave room for a command in one frame of the channel
    memory: int = 4 * GIB  # bytes, of each program that reads it
    seconds: float = 3600  # for each of those programs, since skopeo waits for a silent registry for ever
    reserve: int = GIB // 2  # bytes of the host's disk that an image never takes
