import pytest

from taskcell.delivery import workbench
from taskcell.delivery.empty import EmptyRepository
from taskcell.delivery.git import GitError
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.workbench import TreeEntry, Workbench
from tests.support.repos import commit, git, git_bytes, make_repo


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo")


@pytest.fixture
async def bench(repo, tmp_path):
    bench = Workbench(tmp_path / "bench", git(repo, "rev-parse", "HEAD"))
    await LocalRepository(repo).fetch(bench)
    return bench


def blob(repo, content=b"x"):
    return git(repo, "hash-object", "-w", "--stdin", stdin=content)


def tree(repo, *entries):
    raw = b"".join(f"{mode} {name}\0".encode() + bytes.fromhex(target) for mode, name, target in entries)
    return git(repo, "hash-object", "-w", "-t", "tree", "--literally", "--stdin", stdin=raw)


async def take(bench, repo, top, *others):
    pack = bench.folder / "guest.pack"
    pack.write_bytes(
        git_bytes(repo, "pack-objects", "--stdout", stdin="\n".join([top, *others, ""]).encode())
    )
    return await bench.take(pack, top, author="A B <a@b>", message="Change\n")


async def test_the_host_makes_one_commit_on_the_base(bench, repo):
    content = blob(repo, b"one\ntwo\n")
    top = tree(repo, ("100755", 'a "quoted"\nname', content))
    change = await take(bench, repo, top, content)
    assert (
        git(bench.folder, "log", "-1", "--format=%T %P %an %ae", change.commit)
        == f"{top} {bench.base} A B a@b"
    )
    assert [(path.path, path.added, path.deleted) for path in change.paths] == [
        ('a "quoted"\nname', True, False),
        ("calc.py", False, True),
        ("test_calc.py", False, True),
    ]
    assert (change.insertions, change.deletions) == (2, 7)


async def test_the_bases_own_tree_is_no_change(bench, repo):
    assert await take(bench, repo, git(repo, "rev-parse", "HEAD^{tree}")) is None


@pytest.mark.parametrize("name", [".git", ".GIT", "..", "a/b", "git~1"])
async def test_a_name_that_could_escape_a_checkout_is_refused(bench, repo, name):
    content = blob(repo)
    with pytest.raises(GitError, match="fsck"):
        await take(bench, repo, tree(repo, ("100644", name, content)), content)


async def test_a_tree_with_a_missing_object_is_refused(bench, repo):
    with pytest.raises(GitError, match="did not receive expected object"):
        await take(bench, repo, tree(repo, ("100644", "a", blob(repo))))


@pytest.mark.parametrize("name", ["HEAD", "--help", ""])
async def test_only_an_object_id_names_the_tree(bench, tmp_path, name):
    with pytest.raises(GitError, match="did not name a tree"):
        await bench.take(tmp_path, name, author="A <a@b>", message="x")


async def test_a_commit_cannot_pose_as_the_tree(bench, repo):
    with pytest.raises(GitError, match="did not name a tree"):
        await take(bench, repo, bench.base)


async def test_a_small_pack_that_unfolds_into_a_billion_files_is_refused(bench, repo):
    objects = [blob(repo)]
    for level in range(9):
        mode = "40000" if level else "100644"
        objects.append(tree(repo, *((mode, f"d{number}", objects[-1]) for number in range(10))))
    with pytest.raises(GitError, match=r"longer than|memory"):
        await take(bench, repo, *reversed(objects))


async def test_unpacked_size_is_limited(bench, repo, monkeypatch):
    monkeypatch.setattr(workbench, "CONTENT_LIMIT", 1500)
    content = blob(repo, bytes(1000))
    with pytest.raises(GitError, match="hold more than"):
        await take(bench, repo, tree(repo, ("100644", "a", content), ("100644", "b", content)), content)


async def test_other_branches_never_reach_the_workbench(repo, tmp_path):
    base = git(repo, "rev-parse", "HEAD")
    git(repo, "tag", "v1")
    git(repo, "switch", "-qc", "private")
    private = commit(repo, {"secret.txt": "private"})
    git(repo, "tag", "v2")
    bench = Workbench(tmp_path / "bench", base)
    await LocalRepository(repo).fetch(bench)
    assert await bench.tags() == f"{base} refs/tags/v1\n".encode()
    assert private not in git(bench.folder, "cat-file", "--batch-all-objects", "--batch-check")


async def test_the_empty_repository_is_sound_and_takes_a_commit(tmp_path):
    bench = Workbench(tmp_path / "bench", (await EmptyRepository().pin(None)).commit)
    await EmptyRepository().fetch(bench)
    git(bench.folder, "fsck", "--strict", bench.base)
    tree = await bench.overlay(bench.base, {"a": TreeEntry("100644", await bench.write(b"a\n"))})
    change = await bench.commit(tree, author="A <a@b>", message="x")
    assert ([path.path for path in change.paths], len(bench.base_packs)) == (["a"], 1)
