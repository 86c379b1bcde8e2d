"""Where a repository's own words can send the host. Nothing here opens a socket."""

import pytest
from pydantic import SecretStr

from taskcell.core.actions import ConnectAction
from taskcell.core.remote import Remote
from taskcell.core.task import ForgeAddress
from taskcell.delivery.access import Access
from taskcell.delivery.parts.errors import Unavailable
from taskcell.delivery.parts.reach import Reach
from taskcell.delivery.parts.urls import locate
from taskcell.policy.document import Policy
from taskcell.policy.rules import Rules

ROOT = "https://forge.test:3000/git"
APP = Remote.parse(f"{ROOT}/ada/app")
FORGE = Access(APP, ForgeAddress(kind="gitea", root=ROOT), SecretStr("made-up"))
NAMES = {"public.test": ["93.184.216.34"], "inner.test": ["10.0.0.2"], "forge.test": ["10.0.0.1"]}


def reach(*rules, within=None, names=NAMES):
    compiled = Rules(Policy.model_validate({"network": {"rules": rules}}))

    async def resolve(host):
        return names[host]

    def decide(target):
        return compiled.decide(ConnectAction(host=target.host, port=target.port, phase="setup"))

    return Reach(FORGE, {}, within, decide, resolve=resolve)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("../lib.git", f"{ROOT}/ada/lib"),
        ("../../bob/lib/", f"{ROOT}/bob/lib"),
        ("git@forge.test:bob/lib.git", f"{ROOT}/bob/lib"),
        ("ssh://git@forge.test:2222/bob/lib", f"{ROOT}/bob/lib"),
        ("git@public.test:bob/lib.git", "https://public.test/bob/lib"),
        ("git://public.test/bob/lib", "https://public.test/bob/lib"),
        ("http://me:hunter2@public.test/bob/lib", "https://public.test/bob/lib"),
        ("http://127.0.0.1:3000/bob/lib", "http://127.0.0.1:3000/bob/lib"),
    ],
)
def test_each_usual_spelling_of_a_url_is_understood(written, meant):
    assert locate(written, APP, FORGE).url == meant


@pytest.mark.parametrize(
    "written",
    [
        None,
        "/srv/lib",
        "lib",
        "file:///srv/lib",
        "ext::sh -c hunter2",
        "../../../../../lib",
        "--help",
        "ftp://a/b/c",
    ],
)
def test_paths_and_other_transports_lead_nowhere(written):
    with pytest.raises(Unavailable) as refusal:
        locate(written, APP, FORGE)
    assert "hunter2" not in str(refusal.value)


async def test_the_token_goes_only_to_the_forge_and_there_only_to_what_the_project_lists():
    listed = reach(
        {"allow": "*.test:*"}, {"allow": "forge.test:3000", "to": "forge.test:3000"}, within=[f"{ROOT}/bob"]
    )
    for url, has_token in {
        APP.url: True,
        f"{ROOT}/bob/lib": True,
        f"{ROOT}/bobby/lib": False,
        "https://public.test/git/bob/lib": False,
    }.items():
        assert bool((await listed.repository(Remote.parse(url))).token) == has_token, url
    assert reach().owns(Remote.parse(f"{ROOT}/bobby/lib"))
    assert not reach().owns(Remote.parse("https://forge.test:3000/wiki/bob/lib"))


@pytest.mark.parametrize(
    ("rule", "url", "why"),
    [
        ({"allow": "other.test"}, "https://public.test/a/b", "add --allow public.test"),
        ({"ask": "public.test"}, "https://public.test/a/b", "does not allow public.test:443"),
        ({"allow": "public.test", "phases": ["agent"]}, "https://public.test/a/b", "does not allow"),
        ({"allow": "inner.test"}, "https://inner.test/a/b", "10.0.0.2 is a private address"),
        ({"allow": "public.test", "to": "inner.test:8443"}, "https://public.test/a/b", "another port"),
        ({"allow": "public.test"}, "http://public.test/lfs", "only https"),
        ({"allow": "public.test"}, "file:///srv/lfs", "no http or https URL"),
    ],
)
async def test_another_host_needs_what_a_guests_setup_would(rule, url, why):
    with pytest.raises(Unavailable, match=why):
        await reach(rule).server(url)


async def test_git_is_held_to_the_address_that_was_judged():
    access = await reach({"allow": "public.test"}).server("https://me:hunter2@public.test/a/b?c")
    assert access.git_url == "https://public.test/a/b.git"
    assert access.git_settings["http.curloptResolve"] == "public.test:443:93.184.216.34"


async def test_only_the_forge_vouches_for_storage_and_never_for_a_network_that_it_is_not_on():
    for host in ("public.test", "inner.test"):
        assert (await reach().storage(f"https://{host}/object", FORGE)).token is None
    with pytest.raises(Unavailable, match="does not allow inner"):
        await reach(names=NAMES | {"forge.test": NAMES["public.test"]}).storage("https://inner.test/o", FORGE)
    stranger = Access(Remote.parse("https://other.test/a/b"))
    with pytest.raises(Unavailable, match="does not allow public"):
        await reach().storage("https://public.test/object", stranger)
