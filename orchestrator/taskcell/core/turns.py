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


def turns_in(events: Iterable[Event | None]) -> list[Turn]:
    """The inherited ones first. A turn that was cut short counts, with whatever it had come to."""
    ended: list[Turn] = []
    now, under_way, is_sandbox = Turn(number=0, run="", asked=None), False, False

    def learn(**fields: object) -> None:
        nonlocal now
        now = now.model_copy(update=fields)

    for event in events:
        match event:
            case RunStarted(run=run, spec=spec):
                learn(run=run, asked=_shortened(spec.prompt or spec.command or spec.title))
                is_sandbox = spec.sandbox is not None
            case ParentAdopted(turns=[*_, last] as turns):
                ended = list(turns)
                learn(**last.model_dump(exclude={"run", "asked"}))
            case PhaseStarted(phase="agent"):
                if under_way:
                    ended.append(now)
                    learn(asked=None)
                under_way = True
                learn(number=len(ended) + 1)
            # A sandbox's sessions are its visitors', and ran on their machines.
            case SessionOpened(session=session, parent=None) if now.session is None and not is_sandbox:
                learn(session=session)
            case SessionEvent(session=session) if session == now.session:
                learn(events=now.events + 1)
            case ChangeTaken(commit=commit, tree=tree):
                under_way = True
                learn(number=len(ended) + 1, commit=commit, tree=tree)
    return [*ended, now] if under_way else ended


def _shortened(prompt: str) -> str:
    prompt = prompt.strip()
    return prompt if len(prompt) <= _ASKED_LIMIT else f"{prompt[: _ASKED_LIMIT - 1]}…"
