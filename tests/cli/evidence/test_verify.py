import pytest

from taskcell.proof.keyring import Keyring
from taskcell_api.cli import main
from tests.support.bundles import SIGNER, make_bundle
from tests.support.repos import make_repo


@pytest.fixture
def verify(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TASKCELL_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    make_repo(tmp_path / "repo")
    return lambda *argv: (main(["verify", *argv]), "".join(capsys.readouterr()))


@pytest.fixture
async def bundle(tmp_path):
    return await make_bundle(tmp_path / "bundle")


@pytest.mark.parametrize(
    ("argv", "code", "message"),
    [
        ("", 2, "give a BUNDLE, or --repo"),
        ("bundle --commit HEAD", 2, "--commit needs --repo"),
        ("bundle --expect expect.yaml", 2, "--expect needs --repo"),
        ("bundle --recheck", 2, "--recheck needs --repo"),
        ("bundle --allow example.test", 2, "--allow needs --recheck"),
        ("--repo repo --anchor s3://bucket/logs", 2, "--anchor needs a BUNDLE"),
        ("bundle/verdict.json --anchor s3://bucket/logs", 2, "a verdict alone"),
        ("bundle --anchor bucket", 2, "s3://"),
        ("--repo repo --expect expect.yaml --key key.pem", 2, "leave out --key"),
        ("--repo absent", 2, "not a git repository"),
        ("--repo repo --commit absent", 2, "has no commit 'absent'"),
        ("--repo repo", 1, "has no published verdict"),
        ("bundle --repo repo --recheck", 1, "lacks the commit"),
        ("bundle/attestation.json", 1, "another kind"),
        ("bundle/summary.html", 1, "the archive is not a bundle"),
        ("bundle/verdict.json", 0, "Consistent only"),
    ],
)
def test_what_cannot_be_verified_is_explained(verify, bundle, tmp_path, argv, code, message):
    exited, said = verify(*argv.split())
    assert (exited, message in said) == (code, True), said
    assert not (tmp_path / "home").exists()


def test_this_homes_retired_keys_are_trusted_too(verify, bundle, tmp_path):
    keys = tmp_path / "home/keys"
    keys.mkdir(parents=True)
    SIGNER.save(keys / "signing.pem", replace=False)
    Keyring(keys).rotate()
    assert verify("bundle")[1].startswith("Verified")
