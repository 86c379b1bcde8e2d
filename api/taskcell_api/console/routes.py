"""Every page of the console."""

from fastapi import APIRouter

from taskcell_api.console import approvals, assets, fleet, inbox, new_task, policies, task_list
from taskcell_api.console.run import routes as run
from taskcell_api.console.terminal import routes as terminal

router = APIRouter(include_in_schema=False)
for module in (assets, run, approvals, terminal, inbox, task_list, new_task, policies, fleet):
    router.include_router(module.router)
