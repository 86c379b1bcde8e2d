"""Signed statements, kept in the repository itself under the name of the commit that they are about.

Each is a parentless commit whose tree holds one file, so git alone can fetch it from any forge.
"""

import dataclasses
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from taskcell.delivery.git import Git
from taskcell.delivery.ownership import as_owner

# Fixed, so that publishing a statement again makes the same commit.
IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "taskcell"), ("EMAIL", "taskcell@localhost"), ("DATE", "@946684800 +0000"))
}


class Kind(Enum):
    VERDICT = ("verdicts", "verdict.json")
    ACCEPTANCE = ("accepted", "acceptance.json")

    @property
    def file(self) -> str:
        return self.value[1]

    def ref(self, commit: str) -> str:
        return f"refs/taskcell/{self.value[0]}/{commit}"


@dataclass(frozen=True)
class Statement:
    kind: Kind
    content: bytes

    async def write(self, git: Git) -> str:
        """Adds its objects to a repository, and returns their commit."""
        blob = await git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=self.content)
        tree = await git.text("mktree", stdin=f"100644 blob {blob}\t{self.kind.file}\n".encode())
        author = dataclasses.replace(git, environment=IDENTITY)
        return await author.text("commit-tree", "--no-gpg-sign", "-m", self.kind.file, tree)


async def read_published(repo_path: Path, commit: str, kind: Kind = Kind.VERDICT) -> bytes | None:
    """`commit` is a full name. Nothing is fetched, and no signature is checked. Raises `GitError`."""
    git = Git(repo_path, prefix=as_owner(repo_path))
    ref = kind.ref(commit)
    if ref not in (await git.text("for-each-ref", "--format=%(refname)", ref)).split():
        return None
    return await git.run("cat-file", "blob", f"{ref}:{kind.file}")
