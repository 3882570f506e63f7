"""The checks that every HTTP request passes before it reaches a route: Host, Origin and the bearer token."""

import hmac
import os
import secrets
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from runpyd.errors import RunpydError
from runpyd.server.dashboard.gate import PAGE_PATH, Gate
from runpyd.settings import Settings
from runpyd.state import write_atomically

HEALTH_PATH = "/health"
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def load_token(settings: Settings) -> str:
    """The configured token, else the one in the state directory, which is made on first need."""
    if settings.token:
        return settings.token
    path = settings.state.token
    try:
        if not (path.exists() and (token := path.read_text("ascii").strip())):
            write_atomically(path, f"{(token := secrets.token_urlsafe(32))}\n".encode())
        os.chmod(path, 0o600)
    except (OSError, ValueError) as error:
        raise RunpydError(
            f"The token file {path} cannot be used: {error}. Remove it, or set RUNPYD_TOKEN."
        ) from None
    return token


class Guard:
    """The dashboard is an app apart, with credentials of its own: neither kind opens the other's routes."""

    def __init__(self, app: ASGIApp, dashboard: Gate, settings: Settings, token: str) -> None:
        self._app, self._dashboard = app, dashboard
        self._authorization = f"bearer {token}".encode()
        own = f"[{settings.host}]" if ":" in settings.host else settings.host
        self._hosts = {name.lower() for name in (*_LOOPBACK, own, *settings.allowed_hosts)} - {
            "0.0.0.0",
            "[::]",
        }
        self._origins = {origin.lower().rstrip("/") for origin in settings.allowed_origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._handler(scope)(scope, receive, send)

    def _handler(self, scope: Scope) -> ASGIApp:
        headers = Headers(scope=scope)
        hosts = headers.getlist("host")
        if len(hosts) != 1 or not _names(hosts[0], self._hosts):
            return PlainTextResponse("This Host is not allowed. Add it to RUNPYD_ALLOWED_HOSTS.\n", 421)
        if not all(self._allows_origin(origin.lower()) for origin in headers.getlist("origin")):
            return PlainTextResponse("This Origin is not allowed. Add it to RUNPYD_ALLOWED_ORIGINS.\n", 403)
        if f"{scope['path']}/".startswith(PAGE_PATH):
            return self._dashboard
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offered = f"{scheme.lower()} {token.strip()}".encode("latin-1")
        if scope["path"] == HEALTH_PATH or hmac.compare_digest(offered, self._authorization):
            return self._app
        message = "Send the header `Authorization: Bearer TOKEN`. `runpyd token` prints the token.\n"
        return PlainTextResponse(message, 401, {"WWW-Authenticate": 'Bearer realm="runpyd"'})

    def _allows_origin(self, origin: str) -> bool:
        scheme, _, authority = origin.partition("://")
        return origin in self._origins or (scheme in ("http", "https") and _names(authority, self._hosts))


def _names(authority: str, hosts: Collection[str]) -> bool:
    host, _, port = authority.lower().rpartition(":")
    return authority.lower() in hosts or (port.isdigit() and host in hosts)
