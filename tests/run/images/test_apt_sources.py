from pathlib import Path

from taskcell.run.images.apt_sources import for_image
from taskcell_images import RootImage
from taskcell_images.oci.fitness import debian_release
from taskcell_images.oci.tree import Tree

FILES = {"/etc/pip.conf": b"", "/etc/apt/sources.list": b"deb http://m.test/s bookworm-security main\n"}


def files_for(folder, release):
    (folder / "etc").mkdir()
    (folder / "etc/os-release").write_text(release)
    return for_image(FILES, RootImage(Path(), "", {}, debian_release(Tree(folder))))


def test_a_debian_image_gets_its_own_release_from_the_hosts_mirror(tmp_path):
    files = files_for(tmp_path, 'NAME="Debian GNU/Linux"\nVERSION_CODENAME=trixie\nID=debian\n')
    assert files["/etc/apt/sources.list"] == b"deb http://m.test/s trixie-security main\n"


def test_another_distribution_never_gets_debians_packages(tmp_path):
    assert files_for(tmp_path, "VERSION_CODENAME=noble\nID=ubuntu\nID_LIKE=debian\n") == {
        "/etc/pip.conf": b""
    }
