"""The route that Prometheus scrapes."""

import asyncio
from functools import partial

from fastapi import APIRouter, Request, Response
from prometheus_client import generate_latest

from taskcell.fleet.monitoring.metrics import FleetCollector
from taskcell_api.server.backing import Backed
from taskcell_api.server.routes.fresh import Fresh

_MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SHARED = 2.0  # seconds for which one look at the database answers every scrape

router = APIRouter()


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(request: Request, backing: Backed) -> Response:
    """The whole fleet's figures and this node's own, in Prometheus's text format."""
    state = request.app.state
    if not hasattr(state, "fleet_metrics"):
        collector = FleetCollector(backing.engine, backing.hosts)
        state.fleet_metrics = Fresh(partial(asyncio.to_thread, generate_latest, collector), _SHARED)
    text = await state.fleet_metrics.get() + await asyncio.to_thread(generate_latest, state.node_metrics)
    return Response(text, media_type=_MEDIA_TYPE, headers={"Cache-Control": "no-store"})
