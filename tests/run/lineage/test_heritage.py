"""What passes through a run that was sealed in recovery."""

from dataclasses import replace

from taskcell.core.events.agent import ToolDecided
from taskcell.core.events.lifecycle import ChangeTaken
from taskcell.core.events.lineage import ParentAdopted
from taskcell.core.lineage import Ancestor
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.proof import Log
from taskcell.run.ending.recovery import seal_abandoned
from taskcell.run.lineage.heritage import _doubts
from taskcell.run.sealed import SealedRun
from tests.fleet.workers.test_salvage import ORDER, site_in

TAKEN = ChangeTaken(commit="1" * 40, tree="2" * 40, files=1, insertions=1, deletions=0)


async def lost(folder, *events, order=ORDER):
    site = site_in(folder)
    log = await Log.create(site.home.bundle(order.run), order.origin, site.signer)
    for event in (order.started(site), *events):
        await log.append(event)
    await log.close()
    await seal_abandoned(site, order)
    return SealedRun.verified(log.folder, site.signer.public_pem, order.project, order.run)


async def test_a_lost_runs_log_is_compared_before_its_work_is_inherited(tmp_path):
    unasked = ToolDecided(
        session=None, call="a", tool="bash", arguments="0" * 64, allowed=True, why="", policy_version=1
    )
    assert _doubts(await lost(tmp_path / "honest", TAKEN)) == ()
    [doubt] = _doubts(await lost(tmp_path / "lying", unasked, TAKEN))
    assert doubt.code is ReasonCode.LOG_DIVERGENCE


async def test_a_lost_resume_keeps_the_doubt_that_it_inherited(tmp_path):
    doubt = Reason(code=ReasonCode.LOG_DIVERGENCE, message="In doubt.")
    parent = Ancestor(kind="resume", task="t", run="t-1", seal_sha256="0" * 64, turn=1)
    sealed = await lost(tmp_path, ParentAdopted(parent=parent, turns=(), history=None, doubts=(doubt,)))
    assert doubt in sealed.verdict.reasons
    assert _doubts(sealed)


async def test_a_lost_report_has_no_commit_to_accept(tmp_path):
    report = replace(ORDER, spec=ORDER.spec.model_copy(update={"report": True}))
    assert (await lost(tmp_path / "change", TAKEN)).verdict.commit == TAKEN.commit
    assert (await lost(tmp_path / "report", TAKEN, order=report)).verdict.commit is None
