"""Who may make a fleet read an image, and with whose login. The registry is real."""

from tests.support.oci import PASSWORD, entry, layer, write_layout
from tests.support.projects import NO_VM, ok, refusal
from tests.support.repos import BUGGY, make_repo


def test_a_member_takes_images_from_listed_registries_with_the_projects_login(api, registry, tmp_path):
    digest = write_layout(tmp_path / "layout", layer(entry("a")))
    image = registry.push(tmp_path / "layout", "listed/app:1")
    project = api.project(images=[f"{registry.host}/listed"])
    member = api.member(project)
    repo = member.upload(make_repo(tmp_path / "repo", BUGGY))

    def submit(image):
        return member(
            "POST", "/tasks", {"spec": {"repo": repo, "image": image, "command": "true"}, "policy": NO_VM}
        )

    def store(**binding):
        api.store(project, "/secrets/DOCKER_AUTH_CONFIG", value=registry.env["DOCKER_AUTH_CONFIG"], **binding)

    assert "only an admin names a path" in refusal(submit(str(tmp_path / "layout")), 403)
    assert "only an admin names the image" in refusal(submit(f"{registry.host}/other/app"), 403)
    assert "unauthorized" in submit(image).json()["detail"]
    store(hosts=[registry.host])
    assert "over http" in refusal(submit(image), 403)
    store(hosts=[registry.host], plaintext=True)
    submitted = submit(image)

    assert ok(submitted)["base"]["image"]["digest"] == digest
    assert not any(secret in submitted.text for secret in (PASSWORD, registry.auth))
