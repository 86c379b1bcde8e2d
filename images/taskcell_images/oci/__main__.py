"""The steps of a conversion that are written in Python. Each runs in the jail.

A step reads its arguments from `step.json` in the working folder, and prints its answer as JSON.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from taskcell_images.errors import ImageError
from taskcell_images.oci.archive import unwrap
from taskcell_images.oci.fitness import debian_release, require_fit
from taskcell_images.oci.fitting import fit
from taskcell_images.oci.limits import Limits
from taskcell_images.oci.survey import survey
from taskcell_images.oci.tree import Tree


def _unwrap(archive: str, layout: str, largest: int, limits: dict[str, int]) -> dict[str, object]:
    unwrap(Path(archive), Path(layout), largest, Limits(**limits))
    return {}


def _survey(layers: list[str], limits: dict[str, int]) -> dict[str, object]:
    return {"size": survey([Path(layer) for layer in layers], Limits(**limits))}


def _fit(root: str, env: dict[str, str], state: str) -> dict[str, object]:
    tree = Tree(Path(root))
    stripped = tree.open_up()
    env, notices = fit(tree, require_fit(tree), env)
    if any(path.endswith("/sudo") for path in stripped):
        notices.append("The image's sudo does not work in a guest. Run what needs root in --prepare.")
    with open(state, "w") as file:
        file.writelines(tree.fakeroot_state())
    return {"env": env, "debian": debian_release(tree), "notices": notices}


_STEPS: dict[str, Callable[..., dict[str, object]]] = {"unwrap": _unwrap, "survey": _survey, "fit": _fit}


def main() -> None:
    arguments = json.loads(Path("step.json").read_bytes())
    try:
        answer = _STEPS[sys.argv[1]](**arguments)
    except ImageError as error:
        answer = {"refusal": str(error)}
    except OSError as error:
        name = str(error.filename).removeprefix(arguments.get("root", ""))
        answer = {"refusal": f"its {name[:100]!a} is unusable ({error.strerror}). Correct the image"}
    print(json.dumps(answer))


if __name__ == "__main__":
    main()
