"""On both databases, with bundles from the real writer."""

import asyncio
import shutil
from unittest.mock import Mock

import pytest

from taskcell.core.errors import BadInput
from taskcell.core.home import Home
from taskcell.core.reasons import ReasonCode
from taskcell.core.result import Outcome
from taskcell.core.task import TaskSpec
from taskcell.fleet.records import Records
from taskcell.fleet.scheduling.leases import Leases
from taskcell.fleet.search import passages
from taskcell.fleet.search.finding import search
from taskcell.fleet.search.index import catch_up, index_ended
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.storage.collector import Collector
from taskcell.fleet.storage.objects import FolderObjects
from taskcell.fleet.workers.sessions import Sessions
from tests.support.bundles import make_bundle
from tests.support.records import HOST, execute, new_task, result_of, start


class Project:
    def __init__(self, engine, folder):
        self.engine, self.home = engine, Home(folder / "home", folder / "cache")
        self.bundles = Bundles(self.home)

    def ran(self, prompt, code=None, project="default", **bundle):
        """As a run of an older version, which nothing indexed when it ended."""
        run = Records(self.engine).add(new_task(project=project, spec=TaskSpec(repo="/r", prompt=prompt))).run
        start(self.engine, run)
        asyncio.run(make_bundle(self.home.bundle(run), **bundle))
        Sessions(self.engine, HOST.id).finish(
            result_of(run, Outcome.NEEDS_REVIEW if code else Outcome.PR, code)
        )
        return run

    def page(self, query, cursor=None, limit=20):
        return search(self.engine, self.bundles, "default", query, cursor, limit)

    def found(self, query):
        return [(hit.run, hit.snippet.kind) for hit in self.page(query).hits]


@pytest.fixture
def project(either_engine, tmp_path):
    with Leases(either_engine, HOST, term=60):
        yield Project(either_engine, tmp_path)


def test_a_run_is_found_by_all_of_its_terms_wherever_each_stands(project):
    patch = 'diff --git "a/caf\\303\\251/old.py" b/lib/page_size.py\n+diff --git a/inside b/inside\n'
    output = "\x1b[31mIndexError\x1b[0m: list index out of range\0 修复分页"
    fix = project.ran("Fix the pagination", ReasonCode.CHECKS_FAILED, text=output, patch=patch)
    report = project.ran("Explain the pagination", report="Out of an index, a range is made.")
    project.ran("Fix the pagination", project="another")

    assert project.found("PAGINAT") == [(report, "prompt"), (fix, "prompt")]
    assert project.found("index range") == [(report, "report"), (fix, "command")]
    assert project.found('"index out of range"') == project.found("分页") == [(fix, "command")]
    assert project.found("indexerror list fix") == [(fix, "command")]
    assert project.found("lib/page_size.py") == project.found("café") == [(fix, "path")]
    assert project.found("checks_failed") == [(fix, "reason")]
    for query in ('"paginat"', "explain indexerror", "inside", "页分", ""):
        assert project.found(query) == []
    for query in ('fix* -"the', "fix & !the:*", "fix\0 (the) \\", "'fix' % _ ^the", "{fix}: +the <->"):
        assert project.found(query) == [(fix, "prompt")]
    assert project.found("fix OR explain") == project.found("fix'); DROP TABLE run; --") == []

    [hit] = project.page("indexerror").hits
    assert (hit.title, hit.outcome) == ("Fix the pagination", Outcome.NEEDS_REVIEW)
    assert [hit.snippet.text[start:end] for start, end in hit.snippet.marks] == ["IndexError"]


def test_older_runs_are_indexed_once_paged_and_forgotten_with_their_bundles(project):
    runs = [project.ran(f"needle {number}") for number in range(3)]
    foreign = project.ran("needle", project="another")
    (project.home.bundle(runs[0]) / "log.jsonl").write_text('{"seq":0,\n')
    shutil.rmtree(project.home.bundle(runs[1]))
    assert catch_up(project.engine, project.bundles, 0, "default") == 3

    first = project.page("needle", limit=2)
    project.ran("a newer needle")
    second = project.page("needle", first.next, limit=2)
    assert [hit.run for hit in (*first.hits, *second.hits)] == runs[::-1]
    assert (first.pending, second.pending, second.next) == (0, 1, None)
    with pytest.raises(BadInput, match="cursor is not known"):
        project.page("needle", foreign)

    rows = execute(project.engine, "SELECT count(*) FROM passage")
    index_ended(project.engine, runs[2], project.home.bundle(runs[2]))
    assert execute(project.engine, "SELECT count(*) FROM passage") == rows

    objects = FolderObjects(project.home.root / "objects")
    Collector(project.home, project.engine, objects, Mock(), project.bundles).collect("someone", 0)
    later = project.ran("haystack")
    assert project.found("needle") == []
    assert execute(project.engine, "SELECT DISTINCT run FROM passage") == [(later,)]


def test_a_flood_is_indexed_by_its_two_ends(project):
    flood = "first " + " ".join(f"w{number}x" for number in range(100_000)) + " last " + "z" * 5000
    run = project.ran("a " * 900 + "b", text=flood, report=flood)
    assert project.found("first last") == [(run, "report")]
    assert project.found("w50000x") == []
    [(size,)] = execute(project.engine, "SELECT sum(length(text)) FROM passage WHERE kind = 'report'")
    assert size <= passages.BUDGETS["report"] + 3
