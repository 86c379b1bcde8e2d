"""How a change alters what the project depends on."""

import asyncio
import codecs
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice

from taskcell.core.checks import DependencyChange
from taskcell.core.text import one_line
from taskcell.core.units import KIB
from taskcell.delivery.objects import SYMLINK, new_blob, old_blob, read_starts
from taskcell.delivery.workbench import Change, ChangedPath, Workbench
from taskcell.policy.globs import PathPatterns
from taskcell.run.scrutiny.manifests import Parser, parser_for

MAX_MANIFEST = 512 * KIB
MAX_MANIFESTS = 100  # parsed; the rest are named
MAX_CHANGES = 500

_LOCKS = PathPatterns.guarding(
    """
    *.lock *.lockb *.lockfile package-lock.json npm-shrinkwrap.json pnpm-lock.yaml go.sum go.work.sum
    gems.locked pylock.toml pylock.*.toml packages.lock.json Package.resolved
    """.split()  # noqa: SIM905
)
_NAMED_ONLY = PathPatterns.guarding(
    """
    setup.py Pipfile environment.yml environment.yaml build.gradle build.gradle.kts libs.versions.toml
    build.sbt *.gemspec composer.json *.csproj Directory.Packages.props Package.swift mix.exs pubspec.yaml
    go.work pnpm-workspace.yaml deno.json .npmrc .yarnrc.yml pip.conf uv.toml
    """.split()  # noqa: SIM905
)


async def dependency_changes(bench: Workbench, change: Change) -> tuple[DependencyChange, ...]:
    edited = [path for path in change.paths if path.old_object != path.new_object]
    manifests = await asyncio.to_thread(lambda: [path for path in edited if parser_for(path.path)])
    blobs = (blob for path in manifests[:MAX_MANIFESTS] for blob in (old_blob(path), new_blob(path)))
    contents = await read_starts(bench.git, blobs, MAX_MANIFEST + 1)
    every = (each for path in edited for each in _changes_in(path, contents))
    found = await asyncio.to_thread(lambda: list(islice(every, MAX_CHANGES + 1)))
    if len(found) > MAX_CHANGES:
        found[-1] = DependencyChange(
            file=found[-1].file, name="(more changes, not listed)", before="…", after="…"
        )
    return tuple(found)


def _changes_in(path: ChangedPath, contents: Mapping[str, bytes]) -> Iterator[DependencyChange]:
    if parse := parser_for(path.path):
        try:
            before = _declared(parse, path.old_mode, old_blob(path), contents)
            after = _declared(parse, path.new_mode, new_blob(path), contents)
        except (ValueError, RecursionError):
            yield _whole_file(path, "(could not be read)")
            return
        for name in sorted(before.keys() | after.keys()):
            if (old := before.get(name)) != (new := after.get(name)):
                yield DependencyChange(
                    file=one_line(path.path, 200),
                    name=one_line(name, 200),
                    before=old and one_line(old, 300),
                    after=new and one_line(new, 300),
                )
    elif _LOCKS.matches(path.path):
        yield _whole_file(path, "(lock file)")
    elif _NAMED_ONLY.matches(path.path):
        yield _whole_file(path, "(may declare dependencies)")


def _declared(parse: Parser, mode: str, blob: str | None, contents: Mapping[str, bytes]) -> dict[str, str]:
    if blob is None:
        return {}
    content = contents.get(blob)
    if content is None or len(content) > MAX_MANIFEST or mode == SYMLINK:
        raise ValueError("it is past a limit, or no file")
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell saves `pip freeze`
    versions = defaultdict(set)
    for name, version in parse(content.decode("utf-16" if wide else "utf-8-sig")):
        versions[name].add(version or "any")
    return {name: " | ".join(sorted(each)) for name, each in versions.items()}


def _whole_file(path: ChangedPath, name: str) -> DependencyChange:
    return DependencyChange(
        file=one_line(path.path, 200),
        name=name,
        before=None if path.added else f"blob {path.old_object[:10]}",
        after=None if path.deleted else f"blob {path.new_object[:10]}",
    )
