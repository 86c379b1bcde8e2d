import pytest

from taskcell.core.errors import Conflict, NotFound
from taskcell.fleet.access import policies
from taskcell.policy.document import Policy
from tests.support.records import SOMEONE


def test_a_full_project_takes_no_new_name_but_may_replace_one_and_pages_by_name(engine, monkeypatch):
    monkeypatch.setattr(policies, "MAX_POLICIES", 2)
    stored = policies.StoredPolicies(engine)
    for name in ("b", "a", "b"):
        stored.put("default", name, Policy(), SOMEONE)
    with pytest.raises(Conflict, match="has 2 stored policies already"):
        stored.put("default", "c", Policy(), SOMEONE)
    first = stored.page("default", None, 1)
    second = stored.page("default", first.next, 1)
    assert ([each.name for each in first.policies + second.policies], second.next) == (["a", "b"], None)
    with pytest.raises(NotFound, match="no project"):
        stored.page("absent", None, 1)
