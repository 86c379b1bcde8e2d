import pytest

from taskcell.core.errors import BadInput
from taskcell_api.client import Client
from taskcell_api.transport.address import address_of


@pytest.mark.parametrize(
    ("url", "meant"),
    [
        ("https://fleet.test", "https://fleet.test"),
        (" HTTPS://Fleet.test:443/v1/\n", "https://fleet.test"),
        ("https://[2001:db8::1]:7400", "https://[2001:db8::1]:7400"),
        ("http://localhost:7400/", "http://127.0.0.1:7400"),
        ("http://[::1]:7400", "http://[::1]:7400"),
    ],
)
def test_a_url_is_taken_as_people_write_it(url, meant):
    assert str(address_of(url, None, insecure_http=False)) == meant


@pytest.mark.parametrize("url", ["http://fleet.test", "http://192.0.2.1:7400", "http://127.0.0.1.fleet.test"])
def test_plain_http_leaves_this_machine_only_by_choice(url):
    with pytest.raises(BadInput, match="TASKCELL_INSECURE_HTTP=1"):
        address_of(url, None, insecure_http=False)
    assert str(address_of(url, None, insecure_http=True)) == url


@pytest.mark.parametrize(
    "url",
    [
        "fleet.test:7400",
        "ftp://fleet.test",
        "https://me:hunter2@fleet.test",
        "http://127.0.0.1:1@fleet.test",
        "https://fleet.test/?token=hunter2",
        "https://fleet.test:65536",
        "https://[1::2::3]",
        "https://999.0.0.1",
        "https://fleet..test",
    ],
)
def test_any_other_url_is_refused_without_being_quoted(url):
    with pytest.raises(BadInput, match="must be https://HOST") as refusal:
        address_of(url, None, insecure_http=True)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"TASKCELL_CA": "/nowhere/ca.pem"}, "TASKCELL_CA .* cannot be read"),
        ({"TASKCELL_CA": __file__}, "not a file of PEM certificates"),
        ({"TASKCELL_PATIENCE": "long"}, "TASKCELL_PATIENCE: 'long' is not a duration"),
        ({"TASKCELL_TOKEN": ""}, "needs TASKCELL_TOKEN"),
        ({"TASKCELL_URL": "http://fleet.test", "TASKCELL_INSECURE_HTTP": "0"}, "in the clear"),
    ],
)
def test_a_wrong_variable_is_named(monkeypatch, variables, message):
    for name, value in ({"TASKCELL_URL": "https://fleet.test", "TASKCELL_TOKEN": "t"} | variables).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(BadInput, match=message):
        Client.from_environment()
