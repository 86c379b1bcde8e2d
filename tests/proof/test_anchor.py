"""Copying and comparing, against a real S3 server."""

import asyncio
import gzip
import shutil
import socket
import subprocess
import sys
import threading

import pytest
import yaml
from botocore.exceptions import ClientError

from taskcell.core.errors import BadInput, TaskcellError
from taskcell.core.home import Home
from taskcell.policy.operator import load_config
from taskcell.proof import Log, verify
from taskcell.proof.anchor import anchoring, catch_up, compare, standing
from taskcell_api.transport.inheritance import login_variables
from tests.support.bundles import ORIGIN, SIGNER, STRANGER, Anything, make_bundle
from tests.support.servers import eventually

RUN = "t1-1"


class Host:
    def __init__(self, folder, minio):
        self.minio, self.home = minio, Home(folder, folder / "cache")
        self.folder = self.home.bundle(RUN)
        self.configure(bucket=minio.bucket())

    def configure(self, bucket, **more):
        self.bucket = bucket
        anchor = {"bucket": bucket, "prefix": "a/b", "endpoint": self.minio.url, "retention": "1d"} | more
        (self.home.root / "config.yaml").write_text(yaml.safe_dump({"anchor": anchor}))

    def copy(self):
        catch_up(self.home, load_config(self.home).anchor)
        return standing(self.home)

    def copy_again(self):
        shutil.rmtree(self.home.root / "anchor")
        assert self.copy().ok

    def compare(self, signer=SIGNER):
        return compare(self.folder, f"s3://{self.bucket}/a/b/", [signer.public_key])

    def put(self, name, content):
        self.minio.s3.put_object(Bucket=self.bucket, Key=f"a/b/{RUN}/{name}", Body=content)

    def get(self, name):
        return self.minio.s3.get_object(Bucket=self.bucket, Key=f"a/b/{RUN}/{name}")["Body"].read()

    def names(self):
        return [each["Key"].removeprefix(f"a/b/{RUN}/") for each in self.minio.versions(self.bucket)]

    def hide_everything(self):
        for name in set(self.names()):
            self.minio.s3.delete_object(Bucket=self.bucket, Key=f"a/b/{RUN}/{name}")


@pytest.fixture
def host(tmp_path, minio):
    return Host(tmp_path, minio)


@pytest.fixture
async def forger(host):
    return await make_bundle(host.folder)


def test_a_bundle_is_copied_once_and_no_version_can_be_deleted(host, forger):
    assert not standing(host.home).ok
    assert host.copy().anchored == host.copy().anchored == 1
    assert [name.partition("/")[0] for name in host.names()] == [
        *("attestation.json", "bundle.tar.gz", "checkpoints", "log", "verdict.json")
    ]
    for version in host.minio.versions(host.bucket):
        with pytest.raises(ClientError, match="WORM"):
            host.minio.s3.delete_object(
                Bucket=host.bucket, Key=version["Key"], VersionId=version["VersionId"]
            )
    (archive := host.home.root / "restored.tar.gz").write_bytes(host.get("bundle.tar.gz"))
    assert verify(archive, SIGNER.public_pem).trusted
    found = host.compare()
    assert (found.faults, len(found.unchecked)) == ((), 1)
    assert "5 versions" in found.checked[0]
    assert "compliance lock" in found.checked[1]


def rewrite(forger):
    forger.replace_in_log(b"all is well", b"all is fine")
    forger.sign_history()


def truncate(forger):
    forger.edit_log(lambda lines: lines[:-1])
    forger.sign_checkpoint()


@pytest.mark.parametrize(
    ("forge", "fault"),
    [
        (rewrite, "history was rewritten"),
        (truncate, "it was truncated"),
        (lambda forger: forger.sign_checkpoint(origin="taskcell/other"), "origins differ"),
        (lambda forger: forger.claim("verdict.json", image="another"), "verdict was swapped"),
        (lambda forger: forger.claim("attestation.json", tokens={}), "seal was swapped"),
    ],
    ids=["rewritten", "truncated", "origin", "verdict", "seal"],
)
def test_the_hosts_own_key_cannot_change_history_even_with_the_bucket(
    host, forger, monkeypatch, forge, fault
):
    monkeypatch.setattr("taskcell.proof.anchor.bucket._PAGE", 4)
    host.copy()
    forge(forger)
    if forge is rewrite:
        assert verify(host.folder, SIGNER.public_pem).trusted
    assert fault in " ".join(host.compare().faults)
    host.hide_everything()
    host.copy_again()
    assert fault in " ".join(host.compare().faults)


def test_a_rewrite_under_a_newer_key_fails_for_those_who_trust_only_that(host, forger):
    host.copy()
    (host.folder / "checkpoint").write_text(forger.checkpoint(signer=STRANGER))
    for name in ("verdict.json", "attestation.json"):
        forger.sign(name, forger.statement(name), STRANGER)
    host.copy_again()
    [fault] = host.compare(STRANGER).faults
    assert "signed again with another key" in fault


def test_what_no_trusted_key_signed_is_named_and_fails_nothing(host, forger):
    host.copy()
    junk = dict.fromkeys(host.names(), b"junk") | {"other": b"x", f"log/{'9' * 15}.jsonl": b"x"}
    for name, content in junk.items():
        host.put(name, content)
    host.put("bundle.tar.gz", gzip.compress(bytes(2**24)))
    host.put("checkpoints/2", forger.checkpoint(size=2, signer=STRANGER))
    host.put("checkpoints/huge", bytes(2**21))
    host.hide_everything()
    found = host.compare()
    assert found.faults == ()
    assert sum("no trusted signature" in line for line in found.unchecked) == 5
    assert "5 more such versions" in found.unchecked
    assert any("delete markers" in line for line in found.unchecked)


def test_a_bundle_passes_only_with_its_seal_under_a_lock(host, forger):
    assert "nothing of this run is anchored" in host.compare().faults[0]
    host.put("checkpoints/2", forger.checkpoint(size=2))
    assert "seal is not anchored" in host.compare().faults[0]
    host.put("attestation.json", (host.folder / "attestation.json").read_bytes())
    assert "no Object Lock" in host.compare().faults[0]
    host.configure(host.bucket, mode="governance")
    host.copy()
    found = host.compare()
    assert (found.faults, "governance lock" in found.unchecked[-1]) == ((), True)


@pytest.mark.parametrize(("limit", "value"), [("bucket._MAX_VERSIONS", 3), ("comparison._SPARE", -(2**40))])
def test_a_flooded_bucket_is_an_error_and_never_a_pass(host, forger, monkeypatch, limit, value):
    host.copy()
    monkeypatch.setattr(f"taskcell.proof.anchor.{limit}", value)
    with pytest.raises(TaskcellError, match="to compare"):
        host.compare()


def test_a_bucket_without_object_lock_is_reported_and_left_empty(host, forger):
    host.configure(host.minio.bucket(locked=False))
    assert "has no Object Lock" in host.copy().problem
    assert host.names() == []


@pytest.mark.parametrize(
    ("secret", "problem"), [("wrong", "SignatureDoesNotMatch"), ("", "there is no login")]
)
def test_a_bad_login_is_reported(host, forger, monkeypatch, secret, problem):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
    if not secret:
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert problem in host.copy().problem
    with pytest.raises(TaskcellError, match=problem):
        host.compare()


async def test_a_damaged_run_holds_back_no_other(host, forger):
    (await make_bundle(host.home.bundle("a-1"))).edit_log(lambda lines: lines[:1])
    found = host.copy()
    assert (found.anchored, [lag.run for lag in found.behind]) == (1, ["a-1"])
    assert "shorter than its checkpoint" in found.problem


async def test_a_live_log_is_followed_through_an_outage(host, monkeypatch):
    monkeypatch.setattr("taskcell.proof.log.CHECKPOINT_DELAY", 0)
    monkeypatch.setattr("taskcell.proof.anchor.background._POLL", 0.05)
    monkeypatch.setattr("taskcell.proof.anchor.copier._SEGMENT", 1)

    async def until(condition):
        await asyncio.to_thread(eventually, lambda: condition(standing(host.home)))

    log = await Log.create(host.folder, ORIGIN, SIGNER)
    async with anchoring(host.home):
        await log.append(Anything(value=0))
        await until(lambda found: found.behind[0].entries_copied == 1)
        host.minio.stop()
        try:
            await asyncio.gather(log.append(Anything(value=1)), log.append(Anything(value=2)))
            await until(lambda found: found.problem)
        finally:
            host.minio.start()
        await until(lambda found: found.ok and found.behind[0].entries_copied == 3)
    await log.close()
    segments = [host.get(name) for name in dict.fromkeys(host.names()) if name.startswith("log/")]
    assert segments == (host.folder / "log.jsonl").read_bytes().splitlines(keepends=True)


async def test_a_silent_bucket_does_not_keep_a_server_from_leaving(host, monkeypatch):
    monkeypatch.setattr("taskcell.proof.anchor.background._LAST_CHANCE", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        host.configure(host.bucket, endpoint=f"http://127.0.0.1:{silent.getsockname()[1]}")
        async with anchoring(host.home):
            pass
        [thread] = [thread for thread in threading.enumerate() if thread.name == "anchor"]
        assert thread.daemon
    thread.join()
    assert "check the endpoint" in standing(host.home).problem


def test_a_server_inherits_a_login_only_if_a_bucket_is_configured(host):
    assert login_variables(host.home)["AWS_SECRET_ACCESS_KEY"] == host.minio.password
    (host.home.root / "config.yaml").unlink()
    assert (login_variables(host.home), standing(host.home)) == ({}, None)


@pytest.mark.parametrize(
    "setting",
    [{"bucket": "s3://x"}, {"prefix": "../x"}, {"retention": 30}, {"endpoint": "http://a:b@127.0.0.1"}],
    ids=lambda setting: next(iter(setting)),
)
def test_a_bad_setting_is_named(tmp_path, setting):
    anchor = {"bucket": "evidence", "retention": "1d"} | setting
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"anchor": anchor}))
    with pytest.raises(BadInput, match=next(iter(setting))):
        load_config(Home(tmp_path, tmp_path))


@pytest.mark.parametrize("url", ["evidence/a", "s3://", "s3://evidence/a b"])
def test_a_bad_url_is_refused(tmp_path, url):
    with pytest.raises(BadInput, match="not a place in a bucket"):
        compare(tmp_path, url, [])


def test_boto3_is_not_loaded_until_a_bucket_is_used():
    code = "import sys, taskcell.proof.anchor; sys.exit('botocore' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
