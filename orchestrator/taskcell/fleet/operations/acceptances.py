"""What the API can do with a change that needs review: deliver it as a person's decision."""

import asyncio
from collections.abc import Mapping
from weakref import WeakValueDictionary

from pydantic import SecretStr

from taskcell.core.errors import BadInput, Conflict, NotFound, RunFailure
from taskcell.core.remote import TOKEN_VARIABLES, require_token_form
from taskcell.fleet.access.callers import Caller, Forbidden
from taskcell.fleet.access.trust import TrustedKeys
from taskcell.fleet.environment import environment_with
from taskcell.fleet.errors import Undelivered
from taskcell.fleet.monitoring.redaction import hidden_from_logs
from taskcell.fleet.operations.acceptable import acceptable_result
from taskcell.fleet.records import Records
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.views import Accepted, TaskView
from taskcell.proof.acceptance import parse_acceptance, sign_acceptance
from taskcell.proof.keyring import Keyring
from taskcell.run.ending.acceptance import decide, deliver_accepted
from taskcell.run.order import Order


class Acceptances:
    def __init__(
        self, node: str, keys: Keyring, trusted: TrustedKeys, records: Records, bundles: Bundles
    ) -> None:
        self._node = node
        self._keys = keys
        self._trusted = trusted
        self._bundles = bundles
        self._records = records
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def accept(
        self,
        caller: Caller,
        task: TaskView,
        note: str | None,
        credentials: Mapping[str, SecretStr],
        settings: Mapping[str, str] | None,
    ) -> Accepted:
        """The first decision stands. A repeat finishes its delivery, if that is still to do."""
        acceptable_result(task)
        if caller.principal.kind != "person":
            raise Forbidden(
                f"only a person can accept a change, and this request came from {caller.evidence}; "
                "run the command on a terminal without --yes, or put a person's token in TASKCELL_TOKEN"
            )
        # Two deliveries at once would share a workbench, and each could find no pull request and open one.
        async with self._turns.setdefault(task.id, asyncio.Lock()):
            task = await asyncio.to_thread(self._records.find, task.project, task.id)
            if task.accepted and task.accepted.branch:
                return task.accepted
            _require_forge_token(task, credentials)
            order = await self._order(task, credentials, settings)
            with hidden_from_logs(task.run, order.credentials):
                return await self._deliver(order, await asyncio.to_thread(self._sign, order, caller, note))

    async def envelope(self, task: TaskView) -> bytes:
        if envelope := await asyncio.to_thread(self._records.acceptance_envelope, task.id):
            return envelope
        raise NotFound(f"nobody has accepted task {task.id}; `taskcell accept {task.id}` does that")

    def _sign(self, order: Order, caller: Caller, note: str | None) -> bytes:
        """The envelope that the records hold, which is an earlier one if there is any."""
        if self._records.acceptance_envelope(order.task) is None:
            trusted, signer = self._keys_for(order), self._keys.current()
            acceptance = decide(self._bundles.home, trusted, order, caller.principal, caller.evidence, note)
            self._trusted.add(self._node, signer.public_key)
            self._records.accept(acceptance, sign_acceptance(acceptance, signer))
        if envelope := self._records.acceptance_envelope(order.task):
            return envelope
        raise Conflict(
            f"another run of this task holds the right to deliver; see `taskcell show {order.task}`"
        )

    def _keys_for(self, order: Order) -> bytes:
        """Those that may have signed its bundle, which this also brings to the node's disk."""
        self._bundles.folder(order.run)
        return self._trusted.pem() + b"".join(key.pem for key in self._keys.public_keys())

    async def _deliver(self, order: Order, envelope: bytes) -> Accepted:
        _, acceptance = parse_acceptance(envelope)
        trusted = await asyncio.to_thread(self._keys_for, order)
        try:
            delivery = await deliver_accepted(self._bundles.home, trusted, order, acceptance, envelope)
        except RunFailure as failure:
            raise Undelivered(
                f"the acceptance is signed and kept, but it was not delivered: {failure}\n"
                f"`taskcell accept {order.task}` tries again."
            ) from None
        accepted = Accepted(acceptance=acceptance, branch=delivery.branch, pr_url=delivery.pr_url)
        await asyncio.to_thread(self._records.note_delivered, accepted)
        return accepted

    async def _order(
        self, task: TaskView, credentials: Mapping[str, SecretStr], settings: Mapping[str, str] | None
    ) -> Order:
        async def holds_the_claim() -> bool:
            return await asyncio.to_thread(self._records.acceptance_envelope, task.id) is not None

        return Order(
            task=task.id,
            run=task.run,
            project=task.project,
            principal=task.principal,
            spec=task.spec,
            policy=await asyncio.to_thread(self._records.policy, task.id),
            base=task.base,
            credentials={name: credentials[name] for name in task.spec.credentials if name in credentials},
            claim_delivery=holds_the_claim,
            environment=environment_with(settings),
        )


def _require_forge_token(task: TaskView, credentials: Mapping[str, SecretStr]) -> None:
    if task.base.forge is None:
        return
    variable = TOKEN_VARIABLES[task.base.forge.kind]
    if not credentials.get(variable):
        raise BadInput(
            f"{variable} is not set, and delivering to {task.base.repository} needs it; export it, "
            "since the task's own token was erased when it ended"
        )
    require_token_form(variable, credentials[variable].get_secret_value().strip())
