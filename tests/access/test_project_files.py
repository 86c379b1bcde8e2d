"""A repository's own file gets a member nothing that they could not have asked for themselves."""

import pytest

from tests.support import origins
from tests.support.projects import ok, refusal
from tests.support.repos import make_repo

pytestmark = [pytest.mark.fast, pytest.mark.long]


def submitted(member, folder, text, **fields):
    repo = member.upload(make_repo(folder, {"taskcell.yaml": text}))
    spec = {"repo": repo, "command": "echo", "allow_project_hosts": True}
    return member("POST", "/tasks", {"spec": spec, **fields})


def test_an_uploads_file_is_read_but_cannot_widen_a_stored_policy(api, tmp_path):
    project = api.project(stored_policies_only=True)
    api.store(project, "/policies/closed", policy={})
    ada = api.member(project)
    task = ok(submitted(ada, tmp_path, "check: make\nhosts: a.test", stored_policy="closed"))
    assert task["spec"]["check"] == ["make"]
    assert "a.test, which the stored policy lacks" in task["base"]["notices"][0]
    assert ok(ada("GET", f"/tasks/{task['id']}/policy"))["policy"]["network"]["rules"] == []
    ok(ada("POST", f"/tasks/{task['id']}/cancel"))
    ada.wait(task["id"])


def test_the_host_dials_no_registry_that_only_the_file_and_the_member_name(api, tmp_path):
    with origins.serving() as origin:
        ada, file = api.member(api.project(services=[origin.to])), f"image: {origin.to}/app"
        assert "nobody has granted" in refusal(submitted(ada, tmp_path, file), 422)
        allowing = {"network": {"rules": [{"allow": origin.to}]}}
        assert "only an admin names the image" in refusal(
            submitted(ada, tmp_path, file, policy=allowing), 403
        )
        assert origin.connections == 0
