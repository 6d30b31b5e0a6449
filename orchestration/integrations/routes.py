"""The routes that speak other people's protocols. They wait for runs, so they are served on the event loop."""

import asyncio
from importlib import import_module

from starlette.requests import Request
from starlette.types import ASGIApp, Scope

from orchestration import lean
from orchestration.integrations import chat
from tenants import contracts
from tenants.access import Caller

MCP_SERVER = "orchestration.integrations.mcp_server"  # its SDK is slow to import


async def mcp(request: Request, caller: Caller) -> ASGIApp:
    contracts.check_limits(body := await request.body())
    server = await asyncio.to_thread(import_module, MCP_SERVER)
    return lambda scope, receive, send: server.serve(caller, scope, lean.replay(body, receive), send)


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
