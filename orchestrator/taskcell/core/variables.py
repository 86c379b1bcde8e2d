"""A task's variables, laid over those of its image."""

import re
from collections.abc import Mapping

from taskcell.core.errors import RunFailure
from taskcell.core.reasons import ReasonCode
from taskcell.core.units import KIB, format_size

_FROM_IMAGE = re.compile(r"\$\{image:(\w+)(?::([^{}]*))?\}")
_MAX_SIZE = 24 * KIB  # a command and its whole environment travel in one frame


def over_image(image: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    """`${image:NAME}` and `${image:NAME:DEFAULT}` stand for the image's own value. Nothing else expands."""
    expanded = {
        name: _FROM_IMAGE.sub(lambda match: image.get(match[1], match[2] or ""), text)
        for name, text in variables.items()
    }
    if sum(map(len, expanded.values())) > max(_MAX_SIZE, sum(map(len, variables.values()))):
        message = f"With the image's values put in, `env` is over {format_size(_MAX_SIZE)}. Shorten it."
        raise RunFailure(ReasonCode.SETUP_FAILED, message)
    return {**image, **expanded}
