"""`taskcell doctor`: what this machine can run, and what it lacks. It starts nothing and changes nothing."""

import os
import platform
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from taskcell.core.errors import TaskcellError
from taskcell.core.home import Home
from taskcell.core.providers import PROVIDERS
from taskcell.core.result import Isolation
from taskcell.core.units import GIB, format_size
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.terminal import Terminal

_SUPPORTED = (
    "Linux on x86-64 with apt (Debian or Ubuntu): Firecracker where /dev/kvm is usable, and QEMU elsewhere. "
    "On macOS, Windows or ARM, run taskcell inside an x86-64 Linux VM."
)
_LOW_SPACE = 8 * GIB
_PROGRAMS = {"git": "git", "setpriv": "util-linux", "unshare": "util-linux"}  # and their packages


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "note", "missing"]  # only `missing` stops a task
    detail: str
    fix: str | None = None


def doctor(arguments: Namespace, terminal: Terminal) -> Exit:
    findings, isolation = _examine(Home.from_environment())
    if sys.platform == "linux":
        findings += _anchor(Home.from_environment())
    ready = all(finding.status != "missing" for finding in findings)
    terminal.table([(f.status, f.subject, f.detail + (f"\n{f.fix}" if f.fix else "")) for f in findings])
    terminal.say("\nSupported: " + _SUPPORTED.replace(". ", ".\n"))
    if ready:
        terminal.say("\nThis machine can run tasks. Try `taskcell demo`.", "good")
    else:
        terminal.say("\nThis machine cannot run tasks until what is missing is put right.", "bad")
    terminal.answer(
        {
            "ready": ready,
            "supported": _SUPPORTED,
            "isolation": isolation and isolation.model_dump(mode="json"),
            "findings": [asdict(finding) for finding in findings],
        }
    )
    return Exit.OK if ready else Exit.ERROR


def require_ready() -> None:
    findings, _ = _examine(Home.from_environment())
    if lacks := [f"{f.subject}: {f.detail}. {f.fix}" for f in findings if f.status == "missing"]:
        raise TaskcellError("\n".join(["this machine cannot run tasks yet", *lacks]))


def _examine(home: Home) -> tuple[list[Finding], Isolation | None]:
    machine = f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}"
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return [Finding("platform", "missing", f"{machine} is not supported", "Use x86-64 Linux.")], None

    from taskcell.vm.select import choose_driver  # imports only on Linux

    isolation = None
    try:
        isolation = choose_driver(home).isolation
        vms = _isolation(isolation)
    except TaskcellError as error:
        vms = Finding("isolation", "missing", str(error), "Unset TASKCELL_DRIVER to let taskcell choose.")
    findings = [
        Finding("platform", "ok", machine),
        vms,
        *_programs(isolation),
        _folder("home", home.root, "TASKCELL_HOME"),
        _folder("cache", home.cache, "TASKCELL_CACHE"),
        _keys(),
    ]
    return findings, isolation


def _isolation(isolation: Isolation) -> Finding:
    detail = f"{isolation.name}, {isolation.enforcement} enforcement"
    if isolation.enforcement == "full":
        return Finding("isolation", "ok", detail)
    fix = "Full enforcement needs a usable /dev/kvm, and root."
    if os.path.exists("/dev/kvm") and not os.access("/dev/kvm", os.R_OK | os.W_OK):
        fix = "You may not open /dev/kvm. Run `sudo usermod -aG kvm $USER`, then log in again."
    return Finding("isolation", "note", f"{detail}\n{isolation.why}", fix)


def _programs(isolation: Isolation | None) -> Iterator[Finding]:
    from taskcell_images import missing_tools, oci  # imports only on Linux

    wanted = dict(_PROGRAMS)
    if isolation and isolation.name.startswith("qemu"):
        wanted["qemu-system-x86_64"] = "qemu-system-x86"
    absent = {program: package for program, package in wanted.items() if not shutil.which(program)}
    absent |= {tool.program: tool.package for tool in missing_tools()}
    if absent:
        yield Finding("programs", "missing", ", ".join(absent), _install(absent.values()))
    else:
        yield Finding("programs", "ok", "all that builds images and runs VMs is installed")
    if lacking := [tool.package for tool in oci.TOOLS if not shutil.which(tool.program)]:
        yield Finding("--image", "note", f"needs {', '.join(lacking)}", _install(lacking))
    if isolation and isolation.name == "firecracker" and not shutil.which("firecracker"):
        yield Finding("firecracker", "ok", "not on the PATH, so taskcell downloads its pinned release once")


def _install(packages: Iterable[str]) -> str:
    return f"Run: {'sudo ' * (os.geteuid() != 0)}apt-get install {' '.join(sorted(set(packages)))}"


def _folder(subject: str, path: Path, variable: str) -> Finding:
    existing = next(folder for folder in (path, *path.parents) if os.path.exists(folder))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        return Finding(subject, "missing", f"cannot write to {path}", f"Set {variable} to a folder of yours.")
    free = shutil.disk_usage(existing).free
    detail = f"{path}, {format_size(free)} free"
    if free < _LOW_SPACE:
        return Finding(subject, "note", detail, f"That may be too little. Free some, or set {variable}.")
    return Finding(subject, "ok", detail)


def _anchor(home: Home) -> Iterator[Finding]:
    """From the disk alone: it is the server that tries the bucket."""
    from taskcell.proof.anchor import standing  # imports only on Linux

    try:
        found = standing(home)
    except (TaskcellError, OSError) as error:
        yield Finding("config", "note", str(error))
        return
    if found and found.ok:
        yield Finding("anchor", "ok", found.summary)
    elif found:
        yield Finding("anchor", "note", found.summary, "See `taskcell anchor`.")


def _keys() -> Finding:
    variables = [provider.key_variable for provider in PROVIDERS.values()]
    if present := [variable for variable in variables if os.environ.get(variable, "").strip()]:
        return Finding("model key", "ok", f"set: {', '.join(present)}")
    detail = "none is set; the demo and --command need none"
    return Finding("model key", "note", detail, f"For dsh, export one of {', '.join(variables)}.")
