"""What every measuring program sets, so that the caller's shell neither flatters nor redirects it."""

import os


def set_environment() -> None:
    os.environ.setdefault("TMPDIR", "/var/tmp")  # /tmp may be a tmpfs: small, and an fsync there is free
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ["TESTS_DRIVER"] = os.environ.get("TASKCELL_DRIVER", "")  # the tests' servers prefer QEMU
    for name in ("TASKCELL_URL", "TASKCELL_TOKEN", "TASKCELL_POOL"):
        os.environ.pop(name, None)
