import os
import time

from taskcell.run.caching.obtaining import trim
from taskcell_images.shelf import Shelf


def test_the_least_recently_used_layers_make_room_unless_they_are_in_use(tmp_path):
    shelf = Shelf(tmp_path, 16)
    for name in ("held", "old", "recent", "latest"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "disk.ext4").write_bytes(b"x" * 40_960)
    held = shelf.hold("held")
    for age, name in enumerate(("latest", "recent", "old", "held")):
        os.utime(tmp_path / name, (time.time() - age * 60,) * 2)
    trim(shelf, 100_000)
    held.release()
    assert sorted(os.listdir(tmp_path)) == ["held", "latest", "recent"]
