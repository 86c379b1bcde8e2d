import subprocess

from taskcell.core.units import MIB
from taskcell.vm.disks import make_scratch
from taskcell_images.programs import find


async def test_a_later_disk_is_a_sound_empty_one_whatever_became_of_the_first(tmp_path):
    first, later = tmp_path / "first", tmp_path / "later"
    await make_scratch(first, 33 * MIB)
    fresh = first.read_bytes()
    first.write_bytes(b"a guest's" * MIB)
    later.write_bytes(b"a failed start's" * MIB)
    await make_scratch(later, 33 * MIB)
    assert later.read_bytes() == fresh
    assert later.stat().st_blocks * 512 < MIB
    subprocess.run([find("e2fsck"), "-fn", later], check=True, capture_output=True)
