"""Settings for every test, and the fixtures that the lanes share."""

import os

import pytest
from hypothesis import settings

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.support")
pytest_plugins = [
    f"tests.support.{name}"
    for name in (
        "browser",
        "buckets",
        "fleets",
        "gitea",
        "namespaces",
        "oci",
        "postgres",
        "servers",
        "tasks",
        "vms",
    )
]
