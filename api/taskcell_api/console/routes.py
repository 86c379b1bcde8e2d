"""Every page of the console."""

from fastapi import APIRouter

from taskcell_api.console import approvals, assets

router = APIRouter(include_in_schema=False)
for module in (assets, approvals):
    router.include_router(module.router)
