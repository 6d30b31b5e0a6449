"""The routes that speak other people's protocols. They wait for runs, so they are served on the event loop."""

import asyncio
from functools import partial
from importlib import import_module

from starlette.requests import Request
from starlette.types import ASGIApp, Scope

from orchestration import lean
from orchestration.integrations import chat
from tenants.access import Caller


async def mcp(request: Request, caller: Caller) -> ASGIApp:
    server = await asyncio.to_thread(
        import_module, "orchestration.integrations.mcp_server"
    )  # the SDK is slow to import
    return partial(server.serve, caller)


ROUTES: dict[tuple[str, str], lean.Handler] = {
    ("POST", "/v1/chat/completions"): chat.complete,
    ("GET", "/v1/models"): chat.models,
    ("GET", "/v1/models/NAME"): chat.model,
    **dict.fromkeys([("POST", "/mcp"), ("GET", "/mcp"), ("DELETE", "/mcp")], mcp),
}


def match(scope: Scope) -> lean.Handler | None:
    path = scope["path"].removesuffix("/")
    if path.startswith("/v1/models/"):
        path = "/v1/models/NAME"
    return ROUTES.get((scope["method"], path), chat.no_such_route if path.startswith(chat.PREFIX) else None)
