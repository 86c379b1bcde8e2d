"""A real S3 server, MinIO, on loopback."""

import itertools
import os
import secrets
import subprocess
from contextlib import closing, suppress

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.ports import free_port
from tests.support.programs import conda_program
from tests.support.servers import eventually


class Minio:
    """`env` is all that boto3 needs to reach it, and keeps boto3 from looking anywhere else."""

    def __init__(self, folder):
        self._address = f"127.0.0.1:{free_port()}"
        self._folder = folder
        self._numbers = itertools.count()
        self._user, self.password = "tester", secrets.token_hex(16)
        self.url = f"http://{self._address}"
        self.env = {
            "AWS_ACCESS_KEY_ID": self._user,
            "AWS_SECRET_ACCESS_KEY": self.password,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }
        self.s3 = boto3.Session(self._user, self.password, region_name="us-east-1").client(
            "s3", endpoint_url=self.url, config=Config(retries={"total_max_attempts": 1}, proxies={})
        )

    def start(self):
        env = {
            "HOME": str(self._folder),
            "PATH": os.environ["PATH"],
            "MINIO_ROOT_USER": self._user,
            "MINIO_ROOT_PASSWORD": self.password,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        command = [conda_program("minio"), "server", "--address", self._address, self._folder / "data"]
        with (self._folder / "minio.log").open("ab") as log:
            self._process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        eventually(self._answers)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def bucket(self, *, locked=True):
        name = f"evidence-{next(self._numbers)}"
        self.s3.create_bucket(Bucket=name, ObjectLockEnabledForBucket=locked)
        return name

    def versions(self, bucket):
        return self.s3.list_object_versions(Bucket=bucket).get("Versions", [])

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "minio.log").read_text()
        with suppress(BotoCoreError, ClientError):
            return self.s3.list_buckets()
        return None


@pytest.fixture(scope="session")
def minio_server(tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    with closing(server.s3):
        server.start()
        yield server
        server.stop()


@pytest.fixture
def minio(minio_server, monkeypatch):
    """The server, with this process's AWS settings pointed at it and nowhere else."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in minio_server.env.items():
        monkeypatch.setenv(name, value)
    return minio_server
