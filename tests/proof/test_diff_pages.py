import random

from taskcell.proof.summary.diff import read_diff, read_file
from tests.support.repos import commit, git_bytes, make_repo


def test_the_pages_hold_every_file_and_every_line_with_its_number(tmp_path):
    chance = random.Random(8)
    old = [f"line {number} {'x' * 40}" for number in range(6000)]
    new = [line if chance.random() < 0.9 else f"new {line}" for line in old if chance.random() < 0.95]
    new[3000] = "y" * 200_000
    repo = make_repo(tmp_path / "repo", {"zlarge": "\n".join(old)})
    small = {f"small{number:03}": "1\n" for number in range(450)}
    commit(repo, {"zlarge": "\n".join(new), **small})
    patch = tmp_path / "change.patch"
    patch.write_bytes(git_bytes(repo, "diff", "HEAD~"))

    diffs = [read_diff(patch, page) for page in (1, 2, 99)]
    assert [file.path for diff in diffs for file in diff.files] == [*small, "zlarge"]
    assert [(diff.skipped, diff.whole) for diff in diffs] == [(0, False), (200, False), (400, True)]

    file, pages = read_file(patch, 451, 1)
    lines = [line for page in range(1, pages + 1) for line in read_file(patch, 451, page)[0].lines]
    assert pages > 2
    assert sum(line.kind == "added" for line in lines) == file.added
    assert sum(line.kind == "removed" for line in lines) == file.removed
    for line in filter(lambda line: line.number, lines):
        assert line.text[1:] == (old if line.kind == "removed" else new)[line.number - 1]
    assert read_file(patch, 452, 1) is None
