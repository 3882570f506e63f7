"""The demo server behind a gateway that can misbehave, and can demand OAuth: `gateway.py FD ISSUER_FD`.

It serves /mcp (both eras), /legacy (the older era only) and /sse. /control sets `switches`, and reports.
"""

import asyncio
import json
import os
import socket
import sys

import uvicorn
from authorization import Provider
from demo import server
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

sockets = [socket.socket(fileno=int(fd)) for fd in sys.argv[1:]]
origin, issuer = (f"http://127.0.0.1:{each.getsockname()[1]}" for each in sockets)
switches = {}
provider = Provider(switches)
sessions, expired, writes = set(), set(), []
release = asyncio.Event()


@server.tool()
def write(text: str) -> int:
    """Note the text, and return how often it has been noted."""
    writes.append(text)
    return writes.count(text)


@server.tool()
async def hold() -> str:
    """Return only when told to, through /control."""
    writes.append("held")
    await release.wait()
    release.clear()
    return "released"


@server.tool()
def write_and_die(path: str) -> None:
    """Append a line to the file, and exit without answering."""
    with open(path, "a") as file:
        file.write("written\n")
    os._exit(1)


@server.tool()
def administer() -> str:
    """Needs the scope `admin`."""
    return "done"


http_app = server.streamable_http_app(max_request_body_size=2**26)
sse_app = server.sse_app(max_request_body_size=2**26)
issuer_app = Starlette(routes=provider.routes(issuer))


def control(orders):
    if orders.pop("reset", False):
        for each in (switches, writes, provider.counts, provider.access, provider.refresh):
            each.clear()
    if orders.pop("release", False):
        release.set()
    if orders.pop("expire_access_tokens", False):
        provider.access.clear()
    if orders.pop("expire_refresh_tokens", False):
        provider.refresh.clear()
    if "expire_sessions" in orders:
        expired.update(sessions)
    switches.update(orders)
    live = [token.scopes for token in provider.access.values()]
    return JSONResponse({"writes": writes, "issued": provider.issued, "live": live, **provider.counts})


def rpc_error(status, message):
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": message}}, status)


def challenge(request, params):
    token = provider.access.get(request.headers.get("authorization", "").removeprefix("Bearer "))
    metadata = "" if switches.get("no_metadata") else f', resource_metadata="{origin}/metadata"'
    if not token:
        return Response(None, 401, {"WWW-Authenticate": f'Bearer scope="read"{metadata}'})
    if params.get("name") == "administer" and "admin" not in token.scopes:
        demand = f'Bearer error="insufficient_scope", scope="admin"{metadata}'
        return Response(None, 403, {"WWW-Authenticate": demand})
    return None


def interference(request, params):
    """`write("!500")` and the like get that answer from the gateway, and never reach the server."""
    if status := switches.get("status"):
        return Response(f"Refused {request.url}", status)
    if switches.get("oauth") and (refusal := challenge(request, params)):
        return refusal
    if session := request.headers.get("mcp-session-id") or request.query_params.get("session_id"):
        sessions.add(session)
        if session in expired:
            return rpc_error(switches.get("expire_sessions", 404), "No valid session ID provided")
    if request.url.path == "/legacy" and request.headers.get("mcp-protocol-version", "") >= "2026":
        return Response("Unsupported protocol version", 400)
    text = params.get("arguments", {}).get("text", "")
    if text.startswith("!"):
        writes.append(text)
        if text == "!html":
            return HTMLResponse("<h1>Maintenance</h1>")
        if text == "!garbage":
            return Response("{", media_type="application/json")
        if text.startswith("!quote"):
            return rpc_error(int(text[6:]), f"Bad request to {request.url} with {dict(request.headers)}")
        return Response("No.", int(text[1:]))
    return None


def route(request, body):
    path = request.url.path
    if path == "/control":
        return control(json.loads(body))
    if path == "/metadata":
        return JSONResponse({"resource": origin, "authorization_servers": [issuer]})
    if path == "/register" and switches.get("no_registration"):
        return Response(None, 403)
    if path == "/token" and switches.get("token_outage"):
        return Response(None, 503)
    if request.url.port == sockets[1].getsockname()[1] or path in ("/authorize", "/token", "/register"):
        return issuer_app
    if path not in ("/mcp", "/legacy", "/sse", "/messages/"):
        return Response(None, 404)
    if path == "/sse" and request.method == "POST":
        return Response(None, 405)
    if refusal := interference(request, json.loads(body or "{}").get("params") or {}):
        return refusal
    if path == "/legacy":
        request.scope["path"] = "/mcp"
    return http_app if path in ("/mcp", "/legacy") else sse_app


async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        return await http_app(scope, receive, send)
    request = Request(scope, receive)
    body = await request.body()
    unread = [{"type": "http.request", "body": body}]

    async def replay():
        return unread.pop() if unread else await receive()

    return await route(request, body)(scope, replay, send)


if __name__ == "__main__":
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run(sockets)
