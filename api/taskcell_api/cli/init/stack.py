"""What one language's part of a repository needs."""

from dataclasses import dataclass, field


@dataclass
class Stack:
    name: str  # for people, such as "Python (uv)"
    program: str  # an image that has it needs none of `packages`
    packages: str = ""  # Debian's, for the default image
    image: str | None = None  # only where Debian's version will not do
    why_image: str = ""
    prepare: list[str] = field(default_factory=list)  # on any image
    setup: list[str] = field(default_factory=list)
    check: list[str] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    advice: list[str] = field(default_factory=list)

    @property
    def language(self) -> str:
        return self.name.split()[0]
