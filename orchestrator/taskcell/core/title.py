"""The one line that stands for a task in a list or a heading."""


def title_of(*, builds: str | None, reproves: str | None, asked: str | None) -> str:
    """Of a task that builds that image, or reproves that branch, or has that prompt or command."""
    if builds:
        return f"Build image {builds}"
    if reproves:
        return f"Reprove {reproves}"
    return (asked or "Work in a sandbox").strip().splitlines()[0]
