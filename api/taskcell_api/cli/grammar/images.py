"""The commands for a project's own images."""

from pathlib import Path

from taskcell_api.cli.grammar.shared import Commands
from taskcell_api.cli.grammar.tasks import add_bounds, add_ending
from taskcell_api.cli.parser import text

_EPILOG = """\
a recipe, in YAML or JSON:
  base: node:22-bookworm      # whatever --image takes (default: taskcell's own image)
  packages: [libpq-dev, jq]   # from apt
  commands:                   # each in a shell of its own, as root
    - npm install --global pnpm
  env: {CI: "1"}

A task then uses it with --image NAME."""


def add_images(parent: Commands) -> None:
    command = Commands(parent("image", None, "build, list and remove the project's own images"))
    build = command("build", "project.images:build", "make an image from a recipe, in a microVM")
    build.usage, build.epilog = "%(prog)s RECIPE [--name NAME] [options]", _EPILOG
    build.set_defaults(file=None)
    build.add_argument("recipe", metavar="RECIPE", type=Path, help="the recipe's file")
    build.add_argument("--name", type=text, help="default: the recipe's `name`, or else its file's")
    add_bounds(build)
    add_ending(build.add_argument_group("the result"))
    command("list", "project.images:list_images", "list the images that recipes have made")
    remove = command(
        "rm", "project.images:remove", "remove an image; tasks that already use it keep it to their end"
    )
    remove.add_argument("name", metavar="NAME", type=text, help="as `taskcell image list` names it")
