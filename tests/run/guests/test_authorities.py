import subprocess
from pathlib import Path

import certifi
import pytest
from cryptography import x509

from taskcell.run.guests.authorities import host_extra_cas, subject_hash
from tests.support.certificates import authority


@pytest.mark.parametrize(
    "name", ["CN=Plain", r"CN=\  Two   Words\ ,O=ÜBER Café,C=DE", "CN=Zed+OU=a long unit", "O=" + "x" * 300]
)
def test_the_subject_hash_is_openssls(name):
    ca = authority(x509.Name.from_rfc4514_string(name))
    printed = subprocess.check_output(["openssl", "x509", "-noout", "-subject_hash"], input=ca.pem)
    assert subject_hash(ca.certificate) == printed.decode().strip()


def test_the_hosts_extra_authorities_are_found_without_public_ones_keys_or_junk(tmp_path, monkeypatch):
    listed, hashed, public = authority("listed"), authority("hashed"), Path(certifi.where()).read_bytes()
    junk = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    (tmp_path / "bundle").write_bytes(public + listed.key_pem + junk + listed.pem)
    (tmp_path / "0123abcd.0").write_bytes(hashed.pem)
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.setenv(variable, str(tmp_path / "bundle"))
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "missing"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert host_extra_cas() in (listed.pem + hashed.pem, hashed.pem + listed.pem)


def test_an_authority_that_the_host_stops_trusting_is_gone_from_the_next_run(tmp_path):
    old, new, bundle = authority("old"), authority("new"), tmp_path / "bundle"
    bundle.write_bytes(old.pem + new.pem)
    assert old.pem in host_extra_cas({"SSL_CERT_FILE": str(bundle)})
    bundle.write_bytes(new.pem)
    assert old.pem not in host_extra_cas({"SSL_CERT_FILE": str(bundle)})
