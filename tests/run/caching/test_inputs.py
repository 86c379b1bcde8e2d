import pytest

from taskcell.delivery.workbench import GITLINK, TreeEntry
from taskcell.run.caching.inputs import Inputs

ALWAYS = {
    *("package.json", "apps/web/package.json", "pnpm-lock.yaml", "svc/go.sum", "uv.lock", "Cargo.toml"),
    *("requirements-dev.txt", "requirements/base.in", "patches/dep.patch"),
}
OTHERS = {"calc.py", "README.txt", "Makefile", "tools/bootstrap.sh", "fix.patch"}
FILES = dict.fromkeys(ALWAYS | OTHERS, TreeEntry("100644", "a")) | {"lib": TreeEntry(GITLINK, "b")}


@pytest.mark.parametrize(
    ("setup", "named"),
    [("npm ci", set()), ("make deps", {"Makefile"}), ("cd tools&&./bootstrap.sh", {"tools/bootstrap.sh"})],
)
def test_lock_files_at_any_depth_count_and_so_do_submodules_and_what_the_command_names(setup, named):
    assert set(Inputs(setup).among(FILES)) == ALWAYS | {"lib"} | named


def test_nothing_counts_where_nothing_is_installed():
    assert Inputs(None).among(FILES) == {}
