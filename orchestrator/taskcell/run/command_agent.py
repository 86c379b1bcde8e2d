"""`--command`: a codemod, or another agent's CLI, which finds the prompt and the model in its environment."""

from collections.abc import Mapping
from dataclasses import replace

from taskcell.core.errors import RunFailure
from taskcell.core.providers import Model
from taskcell.core.reasons import ReasonCode
from taskcell.core.text import HeadAndTail
from taskcell.core.units import KIB
from taskcell.gateway.model import ModelRoute
from taskcell.run.context import Context
from taskcell.run.dsh.profile import GATEWAY, PLACEHOLDER_KEY
from taskcell.run.guests.run_vm import OUTPUT_LIMIT, RunVm
from taskcell.vm.channel import Service

_BRIEF = "/run/taskcell/prompt.md"
_VARIABLE_LIMIT = 16 * KIB  # a command and its whole environment travel in one frame
_MESSAGES_MODELS = (
    "ANTHROPIC_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
    *(f"ANTHROPIC_DEFAULT_{tier}_MODEL" for tier in ("HAIKU", "SONNET", "OPUS")),
)


class CommandAgent:
    def __init__(self, context: Context, command: str, route: ModelRoute | None) -> None:
        self.services: Mapping[str, Service] = {"model": route.serve} if route else {}
        self._context = context
        self._command = command
        self._route = route

    async def start(self, vm: RunVm) -> None:
        pass

    async def work(self, vm: RunVm, prompt: str) -> None:
        """`prompt` is the user's words with taskcell's notes, which only the file holds."""
        spec, stdout = self._context.order.spec, HeadAndTail(OUTPUT_LIMIT)
        variables = model_variables(Model.parse(spec.model)) if self._route else {}
        order = self._context.order
        if slot := order.parent.verdict.slot if order.parent and spec.is_replay else order.slot:
            variables["TASKCELL_ATTEMPT"] = str(slot)
        if spec.prompt:
            async with self._context.halt.scope():
                await vm.guest.put(_BRIEF, prompt.encode(errors="replace"), user="root")
            variables["TASKCELL_PROMPT_FILE"] = _BRIEF
            if len(spec.prompt.encode(errors="replace")) <= _VARIABLE_LIMIT:
                variables["TASKCELL_PROMPT"] = spec.prompt
        briefed = replace(vm, environment={**vm.environment, **variables})
        try:
            result = await briefed.shell("agent", self._command, stdout)
        finally:
            self._context.findings.statement = bytes(stdout).decode(errors="replace")
        if result.passed:
            return
        if self._route and (failure := self._route.failure):
            raise RunFailure(failure.code, failure.message)
        raise RunFailure(
            ReasonCode.AGENT_FAILED,
            f"The command ended with exit code {result.exit_code}. "
            "Read its output in the log, then correct --command.",
        )


def model_variables(model: Model) -> dict[str, str]:
    """What the SDKs of the model's wire read, and the libraries built on them."""
    url = GATEWAY
    if model.provider.wire == "messages":
        vendor, names = "ANTHROPIC", _MESSAGES_MODELS
    else:
        vendor, names, url = "OPENAI", ("OPENAI_MODEL",), f"{url}/v1"
    variables = dict.fromkeys(("TASKCELL_MODEL", *names), model.name)
    variables |= {f"{vendor}_API_BASE": url}
    for prefix in (vendor, model.provider.name.upper()):
        variables |= {f"{prefix}_API_KEY": PLACEHOLDER_KEY, f"{prefix}_BASE_URL": url}
    return variables
