"""The command that proposes a project file."""

from pathlib import Path

from taskcell_api.cli.grammar.shared import Commands
from taskcell_api.cli.parser import text


def add_init(command: Commands) -> None:
    summary = "write a taskcell.yaml for a Python, Node, Go or Rust repository"
    add = command("init", "init:init", summary).add_argument
    add("folder", metavar="DIR", nargs="?", type=Path, default=Path(), help="in the repository (default: .)")
    add("--image", metavar="REF", type=text, help="an image that has the project's toolchain")
    add("--print", action="store_true", help="show the proposal, and write nothing")
