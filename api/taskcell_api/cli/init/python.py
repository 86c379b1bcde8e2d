"""Python projects. pip does all the installing, since only pip is told of the host's package index."""

import re
import shlex

from taskcell_api.cli.init.folder import Folder, Table
from taskcell_api.cli.init.stack import Stack
from taskcell_api.cli.init.versions import accepts, first_accepted, spelled

_DEBIANS = (3, 11, 2)
_IMAGES = [(3, minor, 99) for minor in (12, 13, 14, 15, 10, 9, 8)]
_FOR_TESTS = ("test", "tests", "testing", "dev", "develop", "development")  # the first that exists is taken
_REQUIREMENTS = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt")
_PLACES = (*_REQUIREMENTS, "requirements/{}.txt", "{}/requirements.txt")
_TESTS = ("test_*.py", "*_test.py", "test*/**/*.py", "*/test_*.py", "*/tests/*.py", "src/*/tests/*.py")
_POETRY = ("tool", "poetry")
_LOCKED = "/tmp/requirements.txt"


def python(folder: Folder) -> Stack | None:
    bare = folder.has("*.py", "*/__init__.py") and folder.has("tests/test_*.py", "test/test_*.py")
    if not (bare or folder.has("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "test_*.py")):
        return None
    project = folder.toml("pyproject.toml")
    if folder.has("uv.lock"):
        tool, setup = "uv", _with_uv(project)
    elif folder.has("poetry.lock"):
        tool, setup = "poetry", _with_poetry(project)
    else:
        tool, setup = "pip", _with_pip(folder, project)
    stack = Stack(f"Python ({tool})", "python3", setup=setup)

    if folder.has("manage.py") and "pytest" not in folder.text("pyproject.toml") + _requirements_text(folder):
        stack.check = ["python3 manage.py test"]
    elif folder.has(*_TESTS) or project.get("tool", "pytest"):
        stack.check = ["python3 -m pytest -q"]
    elif folder.has("test.py", "tests.py"):
        stack.check = [shlex.join(("python3", "-m", "pytest", "-q", *folder.files("test*.py")))]
    if folder.has("*.pyx", "*/*.pyx", "src/*/*.pyx") or "ext_modules" in folder.text("setup.py"):
        stack.program, stack.packages = "gcc", "build-essential python3-dev"
    wanted = project.text("project", "requires-python") or project.text(*_POETRY, "dependencies", "python")
    if not accepts(wanted, _DEBIANS):
        version = first_accepted([wanted], _IMAGES)
        stack.image = f"python:{spelled(version[:2]) if version else 3}"
        stack.why_image = f"it needs Python {wanted}, and the default image has {spelled(_DEBIANS)}"
    if folder.has("Pipfile", "pdm.lock", "environment.yml"):
        stack.advice.append("What only Pipenv, PDM or conda lists is not installed. Add it to `setup`.")
    return stack


def _with_uv(project: Table) -> list[str]:
    extra = _for_tests(project.names("project", "optional-dependencies"))
    group = _for_tests(project.names("dependency-groups"))
    options = [*(("--extra", extra) if extra else ()), *(("--group", group) if group else ())]
    export = shlex.join(("uv", "export", "-q", "--frozen", "--all-packages", "--no-hashes", *options))
    return [
        "python3 -m venv ~/.uv",
        "~/.uv/bin/pip install uv",
        f"~/.uv/bin/{export} -o {_LOCKED}",
        f"pip install -r {_LOCKED} pytest",
    ]


def _with_poetry(project: Table) -> list[str]:
    extras = [*project.names("project", "optional-dependencies"), *project.names(*_POETRY, "extras")]
    extra = f" --extras {name}" if (name := _for_tests(extras)) else ""
    itself = "" if project.get(*_POETRY, "package-mode") is False else " -e ."
    return [
        "python3 -m venv ~/.poetry",  # so that its dependencies are not the project's
        "~/.poetry/bin/pip install poetry poetry-plugin-export",
        f"~/.poetry/bin/poetry export --all-groups --without-hashes{extra} -o {_LOCKED}",
        f"pip install -r {_LOCKED}{itself} pytest",
    ]


def _with_pip(folder: Folder, project: Table) -> list[str]:
    steps, words = [], []
    for name in _requirements(folder):
        words += ["-r", name]
    if "--hash" in _requirements_text(folder):  # with one hash, pip wants one for everything
        steps, words = [shlex.join(("pip", "install", *words))], []
    is_package = "project" in project or "build-system" in project or folder.has("setup.py")
    if is_package and project.get(*_POETRY, "package-mode") is not False:
        extra = _for_tests(_extras(folder, project))
        words += ["-e", f".[{extra}]" if extra else "."]
    if group := _for_tests(project.names("dependency-groups")):
        steps.insert(0, "pip install 'pip>=25.1'")
        words += ["--group", group]
    if poetry_group := _for_tests(project.names(*_POETRY, "group")):
        words += filter(_is_name, project.names(*_POETRY, "group", poetry_group, "dependencies"))
    return [*steps, shlex.join(("pip", "install", *words, "pytest"))]


def _requirements(folder: Folder) -> list[str]:
    for_tests = (place.format(name) for name in _FOR_TESTS for place in _PLACES)
    first = next(filter(folder.has, for_tests), None)
    return [*folder.files("requirements.txt"), *([first] if first else [])]


def _requirements_text(folder: Folder) -> str:
    return "".join(map(folder.text, _requirements(folder)))


def _extras(folder: Folder, project: Table) -> list[str]:
    """setup.py is a program, so it is only searched."""
    in_program = folder.text("setup.py").partition("extras_require")[2]
    in_config = folder.text("setup.cfg").partition("[options.extras_require]")[2].partition("\n[")[0]
    return [
        *project.names("project", "optional-dependencies"),
        *re.findall(r"""["'](\w+)["']\s*:""", in_program.partition("}")[0]),
        *re.findall(r"^(\w+) *=", in_config, re.MULTILINE),
    ]


def _for_tests(names: list[str]) -> str | None:
    return next((name for name in _FOR_TESTS if name in names), None)


def _is_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*", name))
