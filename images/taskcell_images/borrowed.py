"""The system disk's programs, made to run in a root image that has other libraries, or lacks them.

They lie under /opt/taskcell, which every root sees. All are hard links, so they take no room.
"""

import shutil
from pathlib import Path

from taskcell_images.programs import SCRIPTS, run

HOME = "/opt/taskcell/borrowed"  # the wrapper names it too
WRAPPER = SCRIPTS / "borrowed.sh"
COMMANDS = ("bash", "bwrap", "git")
INPUTS = (WRAPPER.read_text(), COMMANDS)


async def add(tree: Path) -> None:
    home = tree / HOME.lstrip("/")
    for folder in ("programs", "git-core"):
        (home / folder).mkdir(parents=True)
    await run("cp", "--archive", "--link", tree / "usr/lib/x86_64-linux-gnu", home / "lib")
    await run("cp", "--archive", "--link", tree / "usr/share/git-core/templates", home / "git-templates")
    shutil.copy(WRAPPER, home / "run")
    (home / "run").chmod(0o755)

    for name in COMMANDS:
        (home / "programs" / name).hardlink_to(tree / "usr/bin" / name)
    for part in (tree / "usr/lib/git-core").iterdir():
        if part.is_dir():
            continue
        if not part.read_bytes().startswith(b"\x7fELF"):
            (home / "git-core" / part.name).hardlink_to(part.resolve())
            continue
        (home / "git-core" / part.name).symlink_to("../run")
        if part.name not in COMMANDS:
            (home / "programs" / part.name).hardlink_to(part.resolve())

    sftp = tree / "opt/taskcell/bin/sftp-server"
    sftp.rename(home / "programs" / sftp.name)
    sftp.symlink_to(f"{HOME}/run")
