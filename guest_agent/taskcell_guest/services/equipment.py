"""Installing the run's authorities and settings in the image.

The agent does it itself, while no workload runs. An image that makes it hang or fail costs only its own VM.
"""

import json
import os

from taskcell_guest import trust
from taskcell_guest.spawn import ACCOUNTS
from taskcell_guest.state import State
from taskcell_guest.trust.openssl import BUNDLE
from taskcell_guest.wire.messages import Done, Equip, Equipment
from taskcell_guest.wire.stream import Stream
from taskcell_guest.writing import acting_as, replace


async def equip(state: State, _call: Equip, stream: Stream) -> Done:
    body = bytearray()
    while data := await stream.read():
        body += data
    equipment = Equipment(**json.loads(body))
    with open(BUNDLE, "rb", buffering=0) as public, state.roots.inside_image():
        trust.install(equipment.authorities, public.readall)
        for path, line in equipment.lines.items():
            _add_line(path, line.encode())
        for path, encoded in equipment.files.items():
            _write(path, bytes.fromhex(encoded))
    return Done()


def _add_line(path: str, line: bytes) -> None:
    lines = []
    if os.access(path, os.F_OK):
        with open(path, "rb") as file:
            lines = file.read().splitlines()
    if line not in lines:
        with open(path, "wb") as file:
            file.write(b"\n".join([*lines, line, b""]))


def _write(path: str, content: bytes) -> None:
    agent = ACCOUNTS["agent"]
    if path.startswith(f"{agent.home}/"):
        with acting_as(agent):
            replace(path, content)
    else:
        replace(path, content)
