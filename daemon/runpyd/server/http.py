"""The HTTP routes: streamable HTTP for both protocol eras, the older HTTP+SSE, health and the dashboard."""

import contextlib
import dataclasses
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable

from mcp.server.sse import SseServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from runpyd.caller import Caller, checked_session_name, resolve_project
from runpyd.errors import RunpydError
from runpyd.server.conversation import Context
from runpyd.server.dashboard.api import dashboard_api
from runpyd.server.dashboard.gate import Gate
from runpyd.server.guard import HEALTH_PATH, Guard
from runpyd.server.mcp_server import build_server
from runpyd.server.parts import Parts
from runpyd.settings import PER_CALLER, parse_setting
from runpyd_runtime.wire import MAX_FRAME

MCP_PATH = "/mcp"
_CALLER = "runpyd.caller"


class _Endpoint:
    """Starlette passes the raw ASGI call only to an endpoint that is not a function."""

    def __init__(
        self, parts: Parts, serve: Callable[[Caller, Scope, Receive, Send], Awaitable[None]]
    ) -> None:
        self._parts, self._serve = parts, serve

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            caller = _caller_from_url(self._parts, Request(scope))
        except RunpydError as error:
            await PlainTextResponse(f"{error}\n", 400)(scope, receive, send)
        else:
            await self._serve(caller, scope, receive, send)


@contextlib.asynccontextmanager
async def http_app(parts: Parts) -> AsyncIterator[ASGIApp]:
    def caller_of(context: Context) -> Caller:
        assert context.request
        caller: Caller = context.request.scope[_CALLER]
        return caller

    # The SDK's own Host and Origin checks stay off: the guard makes them for every route alike.
    manager = StreamableHTTPSessionManager(
        build_server(parts, caller_of), max_request_body_size=MAX_FRAME, session_idle_timeout=24 * 3600
    )
    sse = SseServerTransport("/messages/", max_request_body_size=MAX_FRAME)

    async def streamable(caller: Caller, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Request(scope).headers
        legacy = headers.get("mcp-protocol-version") not in MODERN_PROTOCOL_VERSIONS
        if legacy and (identity := headers.get("mcp-session-id")):
            # Only part of the id: the name shows in listings, and the whole would let a reader join in.
            caller = _with_own_session(caller, f"http-{identity[:12]}")
        await manager.handle_request({**scope, _CALLER: caller}, receive, send)
        if scope["method"] == "DELETE":
            parts.sessions.end_soon(caller)

    async def event_stream(caller: Caller, scope: Scope, receive: Receive, send: Send) -> None:
        caller = _with_own_session(caller, f"sse-{secrets.token_hex(6)}")
        server = build_server(parts, lambda _: caller)
        try:
            async with sse.connect_sse(scope, receive, send) as (read, write):
                await server.run(read, write, server.create_initialization_options())
        finally:
            parts.sessions.end_soon(caller)

    async def post_message(caller: Caller, scope: Scope, receive: Receive, send: Send) -> None:
        await sse.handle_post_message(scope, receive, send)

    async def health(request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    routes = [
        Route(HEALTH_PATH, health),
        Route(MCP_PATH, _Endpoint(parts, streamable)),
        Route("/sse", _Endpoint(parts, event_stream), methods=["GET"]),
        Route("/messages/", _Endpoint(parts, post_message), methods=["POST"]),
    ]
    async with manager.run():
        dashboard = Gate(dashboard_api(parts), parts.dashboard_access)
        yield Guard(Starlette(routes=routes), dashboard, parts.settings, parts.token)


def _caller_from_url(parts: Parts, request: Request) -> Caller:
    query, settings = request.query_params, parts.settings
    project, session = query.get("project"), query.get("session")
    if project and not os.path.isabs(project):
        raise RunpydError("?project= must be an absolute path on the daemon's machine.")
    chosen = {
        name: parse_setting(name, query[name], f"?{name}=") if query.get(name) else getattr(settings, name)
        for name in PER_CALLER
    }
    return Caller(
        project=resolve_project(project, os.environ),
        env=os.environ,
        session=checked_session_name(session) if session else None,
        temporary=bool(session and query.get("temporary")),
        **chosen,
    )


def _with_own_session(caller: Caller, name: str) -> Caller:
    return caller if caller.session else dataclasses.replace(caller, session=name, temporary=True)
