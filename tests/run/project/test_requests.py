import pytest

from taskcell.core.errors import BadInput
from taskcell.policy.document import Policy
from taskcell.policy.operator import OperatorConfig
from taskcell.run.project.requests import Grantors


def grantors(*rules, flag=False, stored=False, **config):
    return Grantors(Policy(network={"rules": rules}), OperatorConfig(**config), flag, stored)


def opened(by, *hosts):
    policy, notices = by.open_hosts(hosts, "taskcell.yaml")
    return [rule.allow for rule in policy.network.rules[len(by.policy.network.rules) :]], " ".join(notices)


def test_asking_opens_nothing_and_the_notice_has_the_exact_flags():
    added, notice = opened(grantors(), "a.test", "*.b.test:8443")
    assert added == []
    assert notice.endswith("add --allow-project-hosts, or --allow a.test --allow '*.b.test:8443'.")


def test_the_flag_grants_names_and_presets_but_no_address():
    inward = ("localhost:5432", "10.0.0.1:80", "[::1]:80", "db.localhost")
    added, notice = opened(grantors(flag=True), "a.test", "registry:pip", *inward)
    assert added == ["a.test", "registry:pip"]
    assert "add --allow localhost:5432 --allow 10.0.0.1:80 " in notice


def test_the_operator_grants_only_what_is_listed():
    by = grantors(project_hosts=["*.a.test", "b.test:8443", "*:5432", "10.0.0.2:80"])
    granted = ["x.a.test", "y.a.test:443", "*.z.a.test", "b.test:8443", "10.0.0.2:80"]
    assert (
        opened(by, *granted, "a.test", "x.a.test:22", "x.a.test:*", "b.test", "10.0.0.1:5432")[0] == granted
    )


@pytest.mark.parametrize(
    "rule", [{"allow": "a.test", "methods": "GET"}, {"ask": "*.test"}, {"allow": "a.test:443"}], ids=str
)
def test_a_rule_that_the_submitter_wrote_is_never_widened(rule):
    assert opened(grantors(rule, flag=True), "a.test") == ([], "")


@pytest.mark.parametrize(
    ("by", "entry", "why"),
    [
        (grantors({"deny": "a.test"}, flag=True), "a.test:22", "the policy denies"),
        (grantors(flag=True, ceiling={"hosts": ["b.test"]}), "a.test", "ceiling does not allow"),
        (grantors(flag=True, stored=True, project_hosts=["a.test"]), "a.test", "stored policy lacks"),
        (grantors(flag=True), "registry:go", "is no preset here"),
    ],
)
def test_what_cannot_be_granted_is_named_with_the_cause(by, entry, why):
    added, notice = opened(by, entry)
    assert (added, why in notice, entry in notice) == ([], True, True)


@pytest.mark.parametrize(
    ("image", "granting", "refusing"),
    [
        ("images.test/app:1", grantors({"allow": "images.test:443"}), grantors(flag=True)),
        ("acme/private", grantors(flag=True), grantors()),
        ("images.test/app:1", grantors({"allow": "images.test"}), grantors({"allow": "*.test"})),
        ("images.test/app:1", grantors(project_hosts=["images.test"]), grantors({"ask": "images.test"})),
        ("a.b.test/app", grantors(project_hosts=["a.b.test"]), grantors(project_hosts=["*.b.test"])),
        (
            "a.test/app",
            grantors(project_hosts=["a.test"]),
            grantors(project_hosts=["a.test"], ceiling={"deny": ["a.test"]}),
        ),
        ("images.test:5000/app", grantors({"allow": "images.test:*"}), grantors({"allow": "images.test"})),
        ("127.0.0.1:5000/app", grantors({"allow": "127.0.0.1:5000"}), grantors(flag=True)),
    ],
)
def test_an_images_registry_needs_a_grant(image, granting, refusing):
    granting.require_image(image, "taskcell.yaml")
    with pytest.raises(BadInput, match=f"taskcell.yaml asks for the image {image}.*--image"):
        refusing.require_image(image, "taskcell.yaml")


def test_an_official_image_needs_no_grant_and_plain_http_cannot_have_one():
    grantors().require_image("node:22", "taskcell.yaml")
    with pytest.raises(BadInput, match="only a submitter may choose plain http"):
        grantors({"allow": "images.test"}, flag=True).require_image("http://images.test/app", "taskcell.yaml")
