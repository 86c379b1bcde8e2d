import json
import os
import tarfile

import pytest

from taskcell.core.errors import BadInput
from taskcell.core.images import LocalImage
from taskcell_api.calls.layouts import as_archive
from tests.support.oci import entry, layer, write_layout


@pytest.fixture
def layout(tmp_path):
    """It has two images, and the digest of `new` is in the file `digest`."""
    path = tmp_path / "layout"
    write_layout(path, layer(entry("old")), tag="old")
    index = json.loads((path / "index.json").read_text())
    (tmp_path / "digest").write_text(write_layout(path, layer(entry("new")), tag="new"))
    index["manifests"] += json.loads((path / "index.json").read_text())["manifests"]
    (path / "index.json").write_text(json.dumps(index))
    return path


def test_only_the_named_image_is_packed_and_always_alike(layout, tmp_path):
    image = LocalImage(str(layout), "oci", "new")
    first = as_archive(image, tmp_path).read_bytes()
    for blob in layout.glob("blobs/*/*"):
        os.utime(blob, (1, 1))
    packed = as_archive(image, tmp_path)
    assert packed.read_bytes() == first
    with tarfile.open(packed) as archive:
        assert len([name for name in archive.getnames() if name.startswith("blobs/")]) == 3
        [manifest] = json.load(archive.extractfile("index.json"))["manifests"]
    assert manifest["digest"] == (tmp_path / "digest").read_text()


def test_a_layout_that_cannot_be_sent_says_why(layout, tmp_path):
    def refusal(path, name=None):
        with pytest.raises(BadInput) as caught:
            as_archive(LocalImage(str(path), "oci", name), tmp_path)
        return str(caught.value)

    assert "it has new, old" in refusal(layout)
    assert "it has new, old" in refusal(layout, "newer")
    assert "index.json: No such file" in refusal(tmp_path)
    assert "takes an archive whole" in refusal(tmp_path / "digest", "new")
    manifest = layout / "blobs" / (tmp_path / "digest").read_text().replace(":", "/")
    manifest.symlink_to(manifest.rename(tmp_path / "elsewhere"))
    assert "leads out of the layout" in refusal(layout, "new")
    (layout / "index.json").write_text('{"manifests": [{"digest": "sha256:../../digest"}]}')
    assert "malformed" in refusal(layout)
