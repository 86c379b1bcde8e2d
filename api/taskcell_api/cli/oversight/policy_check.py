"""`taskcell policy check`: a dry run of the very rules that a task would get. It needs no server."""

import asyncio
import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args
from urllib.parse import urlsplit

from pydantic import JsonValue

from taskcell.core.actions import Phase
from taskcell.core.documents import read_document
from taskcell.core.errors import BadInput
from taskcell.core.home import Home
from taskcell.core.text import one_line
from taskcell.core.value import Value
from taskcell.gateway.registries import RegistrySet, discover
from taskcell.policy.addresses import address_allowed
from taskcell.policy.decision import Approver, Decision, Effect, Inspect
from taskcell.policy.document import Policy
from taskcell.policy.doubts import doubts
from taskcell.policy.names import Target, is_address
from taskcell.policy.operator import load_config
from taskcell.policy.rules import Rules
from taskcell.policy.tools import MAIN_ARGUMENTS
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.terminal import Terminal


class Answer(Value):
    subject: str
    phase: Phase
    effect: Effect | Literal["inspect"]  # inspect: it depends on the request
    why: str
    rule: str | None = None
    approver: Approver | None = None
    to: str | None = None
    secrets: tuple[str, ...] = ()
    suggestion: str | None = None


def check(arguments: Namespace, terminal: Terminal) -> Exit:
    subjects: list[str] = list(arguments.subjects)
    path = arguments.policy or (subjects.pop(0) if subjects and _is_file(subjects[0]) else None)
    if not (path or subjects or arguments.allow or arguments.tool):
        raise BadInput("there is nothing to check; give a policy file, then any URLs or hosts to try")
    home = Home.from_environment()
    config = load_config(home)
    policy = read_document(Policy, Path(path)) if path else Policy()
    policy = config.admit(policy.allowing(arguments.allow or ()), None)

    phases: list[Phase] = list(dict.fromkeys(arguments.phase or get_args(Phase)))
    questions = [_question(subject, arguments.method.upper()) for subject in subjects]
    names = None if "setup" in phases else policy.registries
    found = asyncio.run(discover(config, home, names)) if questions else RegistrySet()
    rules = Rules(policy, found.registries, config.ceiling)
    answers = [question.answer(rules, phase) for question in questions for phase in phases]
    answers += [_tool(rules, name, argument) for name, argument in arguments.tool or ()]

    warnings = [*doubts(policy), *found.problems]
    for warning in warnings:
        terminal.warn(warning)
    terminal.say(f"{one_line(str(path)) if path else 'The policy'} is valid.", "good")
    for subject in dict.fromkeys(answer.subject for answer in answers):
        terminal.say("\n" + one_line(subject, 400), "strong")
        rows = [
            (each.phase, each.effect, "\n".join(_lines(each))) for each in answers if each.subject == subject
        ]
        terminal.table(rows, "  ")
    decisions = [answer.model_dump(mode="json") for answer in answers]
    terminal.answer({"policy": policy.model_dump(mode="json"), "decisions": decisions, "warnings": warnings})
    return Exit.OK


class _Question(Value):
    target: Target
    scheme: str | None = None  # none for a bare connection
    method: str = ""
    path: str = ""

    def answer(self, rules: Rules, phase: Phase) -> Answer:
        subject, outcome = str(self.target), rules.connection(phase, self.target)
        if self.scheme:
            subject = f"{self.method} {self.scheme}://{self.target}{self.path}"
            if isinstance(outcome, Inspect):
                outcome = rules.request(phase, self.target, self.method, self.path)
        if isinstance(outcome, Inspect):
            return Answer(subject=subject, phase=phase, effect="inspect", why=f"{outcome.why}; try a URL")
        host = (outcome.to or self.target).host
        address = "127.0.0.1" if host == "localhost" else host
        literal = outcome.effect != "deny" and is_address(address)
        if literal and (refusal := address_allowed(address, named=outcome.named)):
            outcome = Decision("deny", refusal)
        secrets = (
            rules.secrets_for(self.target, tls=self.scheme != "http") if outcome.effect != "deny" else ()
        )
        return _answer(subject, phase, outcome, secrets)


def _is_file(subject: str) -> bool:
    if "://" in subject:
        return False
    return subject.lower().endswith((".yaml", ".yml", ".json")) or subject.startswith(("/", "./", "../"))


def _question(subject: str, method: str) -> _Question:
    try:
        if "/" not in subject:
            return _Question(target=Target.from_authority(subject, 443))
        url = subject if "://" in subject else f"https://{subject}"
        parts = urlsplit(url)
        return _Question(
            target=Target.from_url(url), scheme=parts.scheme, method=method, path=parts.path or "/"
        )
    except ValueError as error:
        raise BadInput(f"cannot try {one_line(subject.rpartition('@')[2], 80)}: {error}") from None


def _tool(rules: Rules, name: str, argument: str) -> Answer:
    if main := MAIN_ARGUMENTS.get(name.lower()):
        arguments: dict[str, JsonValue] = {main: argument}
    else:
        try:
            arguments = dict(json.loads(argument))
        except (ValueError, TypeError, RecursionError):
            raise BadInput(
                f"--tool: give the arguments of {one_line(name, 40)} as a JSON object; "
                f"only {', '.join(MAIN_ARGUMENTS)} take plain text"
            ) from None
    return _answer(f"{name} {argument}", "agent", rules.tool(name, arguments), ())


def _answer(subject: str, phase: Phase, decision: Decision, secrets: tuple[str, ...]) -> Answer:
    return Answer(
        subject=subject,
        phase=phase,
        effect=decision.effect,
        why=decision.why,
        rule=decision.rule,
        approver=decision.approver if decision.effect == "ask" else None,
        to=str(decision.to) if decision.to else None,
        secrets=secrets,
        suggestion=decision.suggestion,
    )


def _lines(answer: Answer) -> Iterator[str]:
    yield answer.why
    if answer.approver == "human":
        yield "only a person can approve it"
    if answer.to:
        yield f"the host connects to {answer.to}"
    if answer.secrets:
        yield f"the host swaps in {', '.join(answer.secrets)}"
    if answer.suggestion:
        yield f"to allow it: {answer.suggestion}"
