"""A run's turns, as its log shows them. Pure."""

from collections.abc import Iterable

from taskcell.core.events.agent import SessionEvent, SessionOpened, ToolCalled
from taskcell.core.events.base import Event
from taskcell.core.events.lifecycle import ChangeTaken, PhaseStarted, RunStarted
from taskcell.core.events.lineage import ParentAdopted
from taskcell.core.lineage import Turn

TURN_ENTRIES = frozenset(
    kind.type
    for kind in (
        RunStarted,
        ParentAdopted,
        PhaseStarted,
        SessionOpened,
        SessionEvent,
        ToolCalled,
        ChangeTaken,
    )
)
_ASKED_LIMIT = 1000  # characters


def turns_in(events: Iterable[Event | None], *, with_scratch: bool = False) -> list[Turn]:
    """The inherited ones first. A turn that was cut short counts, with whatever it had come to.

    A report's edits are scratch, so its turn has the commit that it began with, unless `with_scratch`.
    """
    ended: list[Turn] = []
    now, under_way, is_sandbox = Turn(number=0, run="", asked=None), False, False
    inherited, is_scratch = now, False

    def learn(**fields: object) -> None:
        nonlocal now
        now = now.model_copy(update=fields)

    for event in events:
        match event:
            case RunStarted(run=run, spec=spec):
                learn(run=run, asked=_shortened(spec.prompt or spec.command or spec.title))
                is_sandbox, is_scratch = spec.sandbox is not None, spec.report and not with_scratch
            case ParentAdopted(turns=[*_, last] as turns):
                ended, inherited = list(turns), last
                learn(**last.model_dump(exclude={"run", "asked"}))
            case PhaseStarted(phase="agent"):
                if under_way:
                    ended.append(now)
                    learn(asked=None)
                under_way = True
                learn(number=len(ended) + 1)
            # A sandbox's sessions are its visitors', and ran on their machines.
            case SessionOpened() if is_sandbox:
                pass
            # Until the first turn, a work VM may be given up for another.
            case SessionOpened(session=session, parent=None) if now.session is None or not under_way:
                learn(session=session, events=inherited.events if session == inherited.session else 0)
            case SessionEvent(session=session) if session == now.session:
                learn(events=now.events + 1)
            case ChangeTaken(commit=commit, tree=tree) if not is_scratch:
                under_way = True
                learn(number=len(ended) + 1, commit=commit, tree=tree)
    return [*ended, now] if under_way else ended


def _shortened(prompt: str) -> str:
    prompt = prompt.strip()
    return prompt if len(prompt) <= _ASKED_LIMIT else f"{prompt[: _ASKED_LIMIT - 1]}…"
