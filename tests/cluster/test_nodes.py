"""What `fleet init`, `serve` and `worker` refuse, in this process."""

import pytest

from taskcell_api.cli import main
from tests.support.ports import free_port


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(*argv, home="home"):
        monkeypatch.setenv("TASKCELL_HOME", str(tmp_path / home))
        return main(argv), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        (["serve"], "`taskcell fleet init` starts a fleet"),
        (["worker"], "`taskcell fleet init` starts a fleet"),
        (["serve", "--listen", "0.0.0.0:7400"], "give --tls-cert and --tls-key, or --insecure-http"),
        (["serve", "--listen", "7400"], "an IP address and a port"),
        (["serve", "--tls-cert", "cert.pem"], "together"),
        (["worker", "--name", "Not/A Name"], "cannot name a host"),
        (["worker", "--advertise", "host:7401"], "with no port"),
        (["worker", "--pool", "-1"], "the number of VMs to keep ready"),
        (["fleet", "init"], "give --database"),
        (
            ["fleet", "init", "--database", "mysql://me:hunter2@db/x", "--bucket", "s3://abc"],
            "a PostgreSQL URL",
        ),
        (["fleet", "init", "--database", "postgresql://db/x", "--bucket", "s3://A B"], "a bucket's name"),
    ],
)
def test_bad_input_is_refused_with_the_fix(run, argv, words):
    code, _, said = run(*argv)
    assert (code, words in said, "hunter2" in said) == (2, True, False), said


def test_init_keeps_no_settings_that_do_not_work_and_quotes_no_password(run, tmp_path, postgres, minio):
    nowhere, bucket = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/x", f"s3://{minio.bucket()}"
    code, _, said = run("fleet", "init", "--database", nowhere, "--bucket", bucket)
    assert (code, "check that it runs" in said, "hunter2" in said) == (1, True, False), said
    code, _, said = run("fleet", "init", "--database", postgres.database(), "--bucket", "s3://missing")
    assert (code, "NoSuchBucket" in said) == (1, True), said
    assert not (tmp_path / "home" / "fleet.yaml").exists()


def test_init_again_gives_another_token_and_another_key_cannot_join(run, postgres, minio):
    flags = ("--database", postgres.database(), "--bucket", f"s3://{minio.bucket()}")
    (first, token, _), (second, another, _) = run("fleet", "init", *flags), run("fleet", "init")
    assert (first, second, token.startswith("taskcell_"), token != another) == (0, 0, True, True)
    code, out, said = run("fleet", "init", *flags, home="stranger")
    assert (code, out, "not the key that this database was set up with" in said) == (1, "", True)
