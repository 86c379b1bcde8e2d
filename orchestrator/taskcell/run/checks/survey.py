"""What the checks of one task rest on in one repository: the usual names, and what its commands reach."""

import asyncio
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from taskcell.core.task import TaskSpec
from taskcell.core.units import KIB
from taskcell.delivery.workbench import SYMLINK, ChangedPath, TreeEntry, Workbench
from taskcell.policy.footing import Footing, module_at, shadows
from taskcell.run.checks.reach import Reach, reach_of

TEXT_LIMIT = 512 * KIB  # a larger script is not followed, and a larger manifest is put back whole
_LINK_LIMIT = 200
_PYTEST_CONFIGS = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")


@dataclass(frozen=True)
class Survey:
    footing: Footing
    files: Mapping[str, TreeEntry]  # of the base
    reaches: Mapping[str, Reach]  # by command
    linked: frozenset[str]  # where the footing's symlinks lead
    steers_junit: bool  # pytest's configuration has its own say about the report

    def rests_on(self, change: ChangedPath) -> bool:
        path = change.path
        if self.footing.holds(path, link=change.is_link):
            return True
        return not self.footing.exempts(path) and (
            path in self._named
            or self._is_for_unittest(path)
            or any(place in self.linked for place in (path, *_folders_of(path)))
            or (change.is_link and path in self._named_folders)
            or (change.added and self._is_impostor(path))
        )

    def is_test(self, path: str) -> bool:
        return self.footing.is_test(path) and path not in self._programs

    def is_target(self, path: str) -> bool:
        return any(path in reach.tests for reach in self.reaches.values())

    def awaits_its_tests(self, command: str) -> bool:
        """Whether all the tests that it names are still to be written."""
        tests = self.reaches[command].tests
        return bool(tests) and all(
            path not in self.files and path not in self._folders and self.footing.is_test(f"{path}/x")
            for path in tests
        )

    @cached_property
    def test_files(self) -> Sequence[str]:
        return [path for path in self.files if self.footing.is_test(path) or path in self._named]

    @cached_property
    def _programs(self) -> set[str]:
        return {path for reach in self.reaches.values() for path in reach.programs}

    @cached_property
    def _named(self) -> set[str]:
        return self._programs.union(*(reach.tests for reach in self.reaches.values()))

    @cached_property
    def _named_folders(self) -> set[str]:
        return {folder for path in self._named for folder in _folders_of(path)}

    @cached_property
    def _folders(self) -> set[str]:
        return {"", *(folder for path in self.files for folder in _folders_of(path))}

    @cached_property
    def _roots(self) -> set[str]:
        """pytest puts on Python's path the first folder above each test that is not a package."""
        roots = {"", "src"}.union(*(reach.roots for reach in self.reaches.values()))
        for folder in {posixpath.dirname(path) for path in self.test_files if path.endswith(".py")}:
            while folder and f"{folder}/__init__.py" in self.files:
                folder = posixpath.dirname(folder)
            roots.add(folder)
        return roots

    @cached_property
    def _modules(self) -> set[str]:
        return {module for reach in self.reaches.values() for module in reach.modules}

    def _is_for_unittest(self, path: str) -> bool:
        """It discovers by a wider pattern, which would take in ordinary source elsewhere."""
        return "unittest" in self._modules and fnmatchcase(posixpath.basename(path), "test*.py")

    def _is_impostor(self, path: str) -> bool:
        for root in self._roots.intersection(("", *_folders_of(path))):
            if (module := module_at(path, root)) and shadows(module, self._modules):
                place = posixpath.join(root, module)
                if not self._is_the_projects_own(place, path):
                    return True
        return False

    def _is_the_projects_own(self, place: str, path: str) -> bool:
        """A folder becomes an impostor only with an `__init__`, or with a file of its name beside it."""
        if f"{place}/__init__.py" in self.files or f"{place}.py" in self.files:
            return True
        inside = path.removeprefix(f"{place}/")
        return inside != path and not inside.startswith(("__init__.", "__main__."))


async def survey(bench: Workbench, spec: TaskSpec, footing: Footing) -> Survey:
    files = await bench.files()

    async def read(path: str) -> str:
        content = await bench.read(files[path].object, TEXT_LIMIT) if path in files else None
        return (content or b"").decode(errors="replace")

    serving = (each or "" for service in spec.services for each in (service.run, service.ready))
    commands = (*spec.check, spec.setup or "", *serving)
    reaches = {command: await reach_of(command, read) for command in commands}
    programs = {path for reach in reaches.values() for path in reach.programs}
    links = [path for path, entry in files.items() if entry.mode == SYMLINK]
    pending = [path for path in links if path in programs or footing.holds(path, link=True)][:_LINK_LIMIT]
    linked: set[str] = set()
    for link in pending:  # which grows along a chain of links
        target = posixpath.normpath(posixpath.join(posixpath.dirname(link), await read(link)))
        if target in links and target not in linked and len(pending) < 2 * _LINK_LIMIT:
            pending.append(target)
        linked.add(target)
    roots = {"", *(root for reach in reaches.values() for root in reach.roots)}
    configs = {posixpath.join(root, name) for root in roots for name in _PYTEST_CONFIGS}
    texts = [await read(path) for path in configs] + [check for check in spec.check if "no:junit" in check]
    steers = any(option in text for text in texts for option in ("no:junitxml", "--junitxml", "--junit-xml"))
    found = Survey(footing, files, reaches, frozenset(linked), steers)
    await asyncio.to_thread(lambda: found.test_files)  # slow in a large repository, and kept
    return found


def _folders_of(path: str) -> list[str]:
    return [path[:at] for at, character in enumerate(path) if character == "/"]
