import pytest

from taskcell.core.errors import BadInput, NotFound
from tests.support.records import new_task


def test_a_prefix_finds_a_task_only_if_it_fits_one(records):
    records.add(new_task(id="abc1"))
    records.add(new_task(id="abd2"))
    assert records.find("default", "abc").id == "abc1"
    with pytest.raises(BadInput, match=r"several tasks.*abd2, abc1"):
        records.find("default", "ab")
    for unknown in ("abe", "%", "ab_"):
        with pytest.raises(NotFound):
            records.find("default", unknown)


def test_a_project_sees_nothing_of_another(records):
    theirs = records.add(new_task(project="theirs", idempotency_key="key"))
    assert records.find_submitted("mine", ["key"]) == {}
    with pytest.raises(NotFound):
        records.find("mine", theirs.id)
