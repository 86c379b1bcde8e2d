"""Every page of a run."""

from fastapi import APIRouter

from taskcell_api.console.run import browsing, follow_up, page, verification

router = APIRouter()
for module in (page, browsing, verification, follow_up):
    router.include_router(module.router)
