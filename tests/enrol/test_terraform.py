"""terraform/ is valid, passes its own tests with a mocked provider, and agrees with the product."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from string import Template

import pytest

from taskcell.core.home import Home
from taskcell.fleet.nodes.settings import load_settings
from taskcell_api.cli import grammar
from taskcell_api.enrol.installation import PACKAGES, UNITS
from taskcell_api.server.guards.scopes import PREFIX
from taskcell_api.server.routes import health
from tests.support.programs import conda_program

MODULE = Path(__file__).parents[2] / "terraform"


@pytest.fixture(scope="module")
def tofu(tmp_path_factory):
    """The provider is named by its folder, so there is no `init`, no lock file and no download."""
    program = conda_program("tofu")
    (provider,) = program.parents[1].glob("plugins/*/hashicorp/aws/*/*")
    folder = tmp_path_factory.mktemp("tofu")
    shutil.copytree(MODULE, folder / "module", ignore=shutil.ignore_patterns(".terraform*", "*.tfstate*"))
    (folder / "tofurc").write_text(
        f'provider_installation {{\n dev_overrides {{\n "hashicorp/aws" = "{provider}"\n }}\n}}\n'
    )
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "TF_CLI_CONFIG_FILE": str(folder / "tofurc"),
        "CHECKPOINT_DISABLE": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def run(command, *flags):
        argv = [program, command, "-no-color", *flags]
        done = subprocess.run(argv, cwd=folder / "module", env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_the_module_is_formatted(tofu):
    assert tofu("fmt", "-check", "-diff", "-recursive") == ""


def test_the_module_is_valid(tofu):
    warnings = re.findall(r"Warning: (.*)", tofu("validate", "-no-tests"))
    assert warnings == ["Provider development overrides are in effect"]


def test_the_module_passes_its_own_tests(tofu):
    runs = sum(file.read_text().count('\nrun "') for file in (MODULE / "tests").glob("*.tftest.hcl"))
    assert f"Success! {runs} passed, 0 failed." in tofu("test")
    assert runs


def test_a_node_accepts_the_modules_fleet_file(tmp_path):
    values = {"user": "u", "endpoint": "db.example:5432", "database": "d", "prefix": "fleet"}
    template = Template((MODULE / "boot/fleet.yaml.tftpl").read_text())
    (tmp_path / "fleet.yaml").write_text(template.substitute(values, bucket="work", region="eu-west-1"))
    settings = load_settings(Home(tmp_path, tmp_path))
    assert (settings.database, settings.bucket.url) == ("postgresql://u@db.example:5432/d", "s3://work/fleet")


def test_the_balancer_asks_a_route_that_exists():
    (path,) = re.findall(r'path += "(.*)"', (MODULE / "balancer.tf").read_text())
    assert path in {PREFIX + route.path for route in health.router.routes}


def test_the_boot_script_uses_flags_and_files_that_exist():
    script = MODULE / "boot/boot.sh"
    subprocess.run(["sh", "-n", script], check=True)
    text = script.read_text()
    for command, flags in zip(("worker", "serve"), re.findall(r'flags="(.*)"', text), strict=True):
        words = re.sub(r"\$\(.*?\)|\$\w+", "1", flags).split()
        assert grammar.taskcell().parse([command, *words]).listen
        assert (UNITS / f"taskcell-{command}.service").exists()
    assert f"$shipped/{PACKAGES.name}" in text
