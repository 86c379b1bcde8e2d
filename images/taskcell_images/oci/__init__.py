"""Turns an OCI image into a root disk, with no daemon and no privilege. The image is hostile throughout.

    source      skopeo reads the manifest, and copies the layers out as plain tars
    archive     takes the layout out of an OCI archive
    survey      counts what the layers hold, before any of it is written
    convert     umoci unpacks them, and mkfs.erofs packs the tree
    fitness     whether the tree can run a task
    fitting     what a task needs added to it
    tree        paths, owners and modes in the tree

Whatever reads the image's bytes is a process of its own, in the `jail`. Nothing from the image is ever run.
"""

from taskcell_images.oci.convert import FORMAT, TOOLS, Converted, convert, read_converted
from taskcell_images.oci.limits import Limits
from taskcell_images.oci.source import Identity, Source, identify

__all__ = [
    "FORMAT",
    "TOOLS",
    "Converted",
    "Identity",
    "Limits",
    "Source",
    "convert",
    "identify",
    "read_converted",
]
