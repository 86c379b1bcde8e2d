"""`image build`, `image list` and `image rm`."""

from argparse import Namespace
from pathlib import Path

from pydantic import Field

from taskcell.core.documents import read_document
from taskcell.core.errors import BadInput
from taskcell.core.images import ImageName, located_image
from taskcell.core.recipes import Build, Steps, StoredName
from taskcell.core.shell import Variables
from taskcell.core.units import format_size
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.listings import moment, print_list, print_one
from taskcell_api.cli.server import connect
from taskcell_api.cli.submitting.submission import read_submission
from taskcell_api.cli.submitting.submit import carry_out
from taskcell_api.cli.terminal import Terminal


class Recipe(Steps):
    name: StoredName | None = None
    base: ImageName | None = None
    env: Variables = Field(default_factory=dict)


def build(arguments: Namespace, terminal: Terminal) -> Exit:
    return carry_out(read_submission(arguments, read_recipe(arguments.recipe, arguments.name)), terminal)


def read_recipe(path: Path, name: str | None) -> dict[str, object]:
    """The fields of the task that builds it."""
    recipe = read_document(Recipe, path, {} if name is None else {"name": name})
    if not (recipe.base or recipe.packages or recipe.commands or recipe.env):
        raise BadInput(f"{path} changes nothing; give it a base, packages, commands or env")
    try:
        steps = Build(name=recipe.name or path.stem, packages=recipe.packages, commands=recipe.commands)
    except ValueError:
        raise BadInput(f"{path.stem!r} will not do as the image's name; give one with --name") from None
    if recipe.base == steps.name:
        raise BadInput(
            f"{path}: each build of {steps.name} would start from the one before; "
            "give the base a tag, or the image another --name"
        )
    base = recipe.base and located_image(recipe.base, path.parent)
    return {"build": steps, "image": base, "env": recipe.env}


def list_images(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        images = client.images.list()
    return print_list(
        terminal,
        images,
        ("NAME", "DIGEST", "SIZE", "BUILT", "OWNER", "TASK"),
        lambda it: (it.name, it.digest[:19], format_size(it.size), moment(it.built), it.owner, it.task),
        "No images yet. See `taskcell image build --help`.",
    )


def remove(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        image = client.images.remove(arguments.name)
    return print_one(terminal, image, f"Removed image {image.name}.")
