"""What the module that serves a visit is handed."""

from dataclasses import dataclass

from taskcell.core.journal import Journal
from taskcell.core.principal import Principal
from taskcell.gateway.model import ModelRoute
from taskcell.run.context import Context
from taskcell.run.guests.run_vm import RunVm
from taskcell.run.order import Order
from taskcell.run.oversight.switch import Switch


@dataclass(frozen=True)
class Stay:
    context: Context
    vm: RunVm
    route: ModelRoute | None  # one for the sandbox's whole life, if it has a model
    by: Principal
    visit: int  # the `seq` of the entry that began it
    journal: Journal  # the run's, within the quota that all visits share

    @property
    def switch(self) -> Switch:
        return self.context.switch

    @property
    def order(self) -> Order:
        return self.context.order
