"""Approvals, and the policy of a task."""

from collections.abc import Sequence

from taskcell.core.approvals import Approval, Channel, Choice, Resolution
from taskcell.policy.document import Policy
from taskcell_api.calls.binding import Calls, call
from taskcell_api.transport.connection import C
from taskcell_api.transport.messages import Request, path_of
from taskcell_api.wire import ApprovalList, PolicyView


class OversightCalls(Calls[C]):
    @call
    async def approvals(self, task: str | None = None) -> Sequence[Approval]:
        """Those that wait for an answer, in one task or in all."""
        path = "/approvals" if task is None else f"{path_of(task)}/approvals"
        return (await self._connection.ask(ApprovalList, Request("GET", path))).approvals

    @call
    async def approval(self, approval: str) -> Approval:
        """By its whole id, for as long as it waits."""
        return await self._connection.ask(Approval, Request("GET", _path(approval)))

    @call
    async def answer(
        self, approval: str, choice: Choice, *, channel: Channel = "api", prompted: bool = False
    ) -> Resolution:
        fields = {"choice": choice, "channel": channel, "prompted": prompted}
        request = Request("POST", f"{_path(approval)}/answer", fields=fields, shown_by="approvals")
        return await self._connection.ask(Resolution, request)

    @call
    async def policy(self, task: str, *, submitted: bool = False) -> PolicyView:
        """The latest version, or the one that the task was submitted with."""
        request = Request("GET", f"{path_of(task)}/policy", {"submitted": int(submitted)})
        return await self._connection.ask(PolicyView, request)

    @call
    async def set_policy(
        self, task: str, policy: Policy, *, replaces: int | None = None, prompted: bool = False
    ) -> PolicyView:
        """Replaces the whole policy. Raises `Conflict` unless the task runs, under version `replaces`."""
        fields: dict[str, object] = {"policy": policy.model_dump(mode="json"), "prompted": prompted}
        if replaces is not None:  # an older server refuses the field
            fields["replaces"] = replaces
        request = Request("PUT", f"{path_of(task)}/policy", fields=fields, shown_by=f"policy show {task}")
        return await self._connection.ask(PolicyView, request)


def _path(approval: str) -> str:
    return path_of(approval, "approval", "approvals")
