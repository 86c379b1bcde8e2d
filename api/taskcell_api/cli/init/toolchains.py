"""Where each language's tools come from: one image, and Debian's packages for whatever that lacks."""

import re

from taskcell_api.cli.init.stack import Stack

_INSTALL = "command -v {} || (apt-get update && apt-get install -y --no-install-recommends {})"
_OFFICIAL = {"Python": "python", "Node": "node", "Go": "golang", "Rust": "rust"}


def needed_image(stacks: list[Stack], advice: list[str]) -> str | None:
    """A language's own, if Debian's version will not do for that language alone."""
    needy = [stack for stack in stacks if stack.image]
    if len({stack.language for stack in needy}) != 1:
        return None
    advice.append(f"It names the image {needy[0].image}, because {needy[0].why_image}.")
    return needy[0].image


def installation(stacks: list[Stack], image: str | None, advice: list[str]) -> list[str]:
    """Steps for `prepare`, which do nothing on an image that has the program."""
    if image and len({stack.language for stack in stacks}) == 1:
        return []
    words = re.split(r"[/:@]", image or "")
    others = [stack for stack in stacks if _OFFICIAL.get(stack.language) not in words]
    advice += (
        f"{stack.name}: {stack.why_image}. Make one image for all with `taskcell image build`, and name it."
        for stack in others
        if stack.image
    )
    steps = list(
        dict.fromkeys(_INSTALL.format(each.program, each.packages) for each in others if each.packages)
    )
    if image and any(stack.language == "Python" for stack in others):  # the default image has its own pip
        steps.append(_INSTALL.format("pip", "python3-pip python3-venv python3-dev"))
    return [f"({step})" for step in steps] if len(steps) > 1 else steps
