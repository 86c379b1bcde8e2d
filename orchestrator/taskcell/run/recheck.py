"""Running a verdict's checks again, as a task of the verifier's own.

The task asks for a report on the proven commit, so it changes nothing, delivers nothing, and signs no
claim that a stranger's commit is proven. Of the verdict it takes only commands and test names, which
reach nothing but a guest. The policy and the image's source are the verifier's, never the bundle's.
"""

from dataclasses import replace

from pydantic import ValidationError

from taskcell.core.errors import BadInput, TaskcellError
from taskcell.core.images import PinnedImage, RegistryImage, parse_image
from taskcell.core.result import Outcome, Result
from taskcell.core.task import TaskSpec
from taskcell.core.text import one_line
from taskcell.proof.statements import Verdict
from taskcell.proof.verification import Remarks


def recheck_task(verdict: Verdict, repository: str, image: str | None = None) -> TaskSpec:
    """`repository` is an absolute path, and `Clone.tie` has found the verdict's commit there."""
    if not verdict.checks:
        raise TaskcellError("the verdict has no checks to run again; leave out --recheck")
    image = _image(verdict, image)
    try:
        return TaskSpec(
            command="echo A recheck, with no agent.",
            report=True,
            ignore_project_file=True,  # the commit is a stranger's, and the verdict says what to run
            repo=repository,
            ref=verdict.commit or (verdict.parent and verdict.parent.commit) or verdict.base,
            image=image,
            env=verdict.env,
            services=verdict.services,
            prepare=verdict.prepare,
            setup=verdict.setup,
            check=verdict.checks,
            junit=verdict.junit,
            known_failure=verdict.known_failures,
            reruns=verdict.reruns,
        )
    except ValidationError as error:
        field = error.errors()[0]["loc"][0]
        raise TaskcellError(
            f"the verdict's {field} is not one that a task can have; leave out --recheck"
        ) from None


def require_same_image(verdict: Verdict, pinned: PinnedImage | None) -> None:
    if pinned and pinned.digest != verdict.image:
        raise BadInput(
            f"--image is {pinned.digest}, and the proof ran on {one_line(str(verdict.image), 100)}; "
            "give the image that it was made with, in the same form"
        )


def _image(verdict: Verdict, given: str | None) -> str | None:
    """A registry is asked for the proof's digest, wherever the tag has moved since."""
    if given is None and verdict.image_reference is not None:
        raise BadInput(
            f"the proof ran on the image {one_line(verdict.image_reference, 200)}; "
            "give --image with that, if you trust this host to fetch it, or with a copy of your own"
        )
    if given is None:
        return None
    if verdict.image_reference is None:
        raise BadInput("the proof ran on the default image; leave out --image")
    image = parse_image(given)
    if isinstance(image, RegistryImage) and not (image.bare_name or image.digest):
        return str(replace(image, digest=verdict.image))
    return given


def recheck_remarks(result: Result, place: str) -> Remarks:
    if result.outcome is Outcome.REPORT:
        where = f"in a fresh VM on {place} ({result.isolation}), as task {result.task}"
        return Remarks(checked=[f"the checks pass again on commit {result.base[:12]}, {where}"])
    failure = f"the recheck, task {result.task}, did not pass"
    return Remarks(faults=[f"{failure}: {reason.code}: {reason.message}" for reason in result.reasons])
