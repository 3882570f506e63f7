"""The transports to a server behind a URL, streamable HTTP and the older HTTP+SSE, and what their faults mean."""

import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import httpx2
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.exceptions import MCPError, SessionNotFoundError

from runpyd.jsonlines import MAX_MESSAGE
from runpyd.upstream.errors import OutcomeUnknownError, UpstreamError
from runpyd.upstream.oauth.sign_in import SignIn, why_no_oauth
from runpyd.upstream.oauth.wording import why_call_failed
from runpyd.upstream.spec import RemoteSpec

# No limit on reading or on waiting for a connection: the cell's clock bounds every call.
_TIMEOUT = httpx2.Timeout(30, read=None, pool=None)
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=3)
# Shorter values are words like "true", and hiding those would garble messages.
_SHORTEST_SECRET = 8
# The SDK reports an answer that it cannot read as if the server had refused the call.
_UNREADABLE_ANSWERS = (
    "Failed to parse JSON response",
    "Failed to parse SSE message",
    "SSE stream failed",
    "Unexpected content type",
    "server answered a request with 202",
)
_SESSION_EXPIRED = "let its HTTP session expire."


class SignInError(UpstreamError):
    """There is no token that the server accepts."""


class NotDeliveredError(UpstreamError):
    """The server is out of reach, or has forgotten this connection. A new one may carry the same call."""


class _RequestFailedError(OAuthError):
    """OAuthError is the SDK's one public way to fail a single request and keep the transport open."""

    def __init__(self, error: UpstreamError) -> None:
        super().__init__(str(error))
        self.error = error


def silence_transport_logs() -> None:
    """They quote whole URLs and messages. What matters in them also arrives as an error."""
    for name in ("mcp.client.sse", "mcp.client.streamable_http"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


class Remote:
    """The HTTP side of one life of a connection."""

    def __init__(self, spec: RemoteSpec, sign_in: SignIn | None, login_command: str) -> None:
        self.greeted = False
        # The last error status of the greeting, which the SDK's own errors leave out.
        self.refusal: int | None = None
        self._spec, self._sign_in, self._login_command = spec, sign_in, login_command
        self._secrets = _secrets_of(spec)

    @contextlib.asynccontextmanager
    async def transport(self, on_end: Callable[[str], None]) -> AsyncIterator[tuple[Any, Any]]:
        def http_client(*_: Any, **__: Any) -> httpx2.AsyncClient:
            auth = self._sign_in.auth if self._sign_in else None
            return _HttpClient(self, headers=dict(self._spec.headers), auth=auth)

        url = self._spec.url
        async with contextlib.AsyncExitStack() as stack:
            if self._spec.transport == "sse":
                transport = sse_client(url, httpx_client_factory=http_client, max_sse_event_size=MAX_MESSAGE)
            else:
                transport = streamable_http_client(
                    url,
                    http_client=await stack.enter_async_context(http_client()),
                    max_sse_event_size=MAX_MESSAGE,
                    keep_open_on_network_error=True,
                )
            read, write = await stack.enter_async_context(transport)
            yield _WatchedStream(read, on_end), write

    def translate(self, error: BaseException) -> UpstreamError | None:
        """What an error of the SDK means for the caller, if HTTP or the sign-in caused it."""
        if isinstance(error, SessionNotFoundError):
            return NotDeliveredError(_SESSION_EXPIRED)
        for cause in (error, error.__cause__):
            if isinstance(cause, _RequestFailedError):
                return cause.error
            if isinstance(cause, OAuthError) and self._sign_in:
                self._sign_in.note_rejection(cause)
                advice = why_call_failed(cause, self._login_command)
                if self._spec.headers and cause.reason == "no_tokens":
                    advice += " If it takes a key instead, check the headers in its config."
                return SignInError(advice)
        if isinstance(error, httpx2.HTTPStatusError):  # Its text holds the URL.
            return self._refused(error.response.status_code)
        if isinstance(error, MCPError) and self.refusal and not self.greeted:
            return self._refused(self.refusal)
        if isinstance(error, MCPError) and str(error).startswith(_UNREADABLE_ANSWERS):
            return OutcomeUnknownError(f"sent an answer that is not MCP ({str(error).partition(':')[0]}).")
        return None

    def without_secrets(self, text: str) -> str:
        """Libraries and servers quote requests in their errors."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "[hidden]")
        return text

    def network_failure(self, request: httpx2.Request, error: httpx2.RequestError) -> UpstreamError | None:
        """None leaves it to the SDK."""
        cause = f"{type(error).__name__}: {self.without_secrets(str(error))[:300]}".removesuffix(": ")
        if self.greeted and request.method != "POST":
            return None  # It resumes the answer to a call that did arrive.
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            return NotDeliveredError(f"cannot be reached at {request.url.netloc.decode()} ({cause}).")
        return OutcomeUnknownError(f"dropped the connection ({cause}).")

    async def http_failure(self, response: httpx2.Response) -> UpstreamError | None:
        """None leaves it to the SDK."""
        request, status, sse = response.request, response.status_code, self._spec.transport == "sse"
        if self._sign_in and (token := request.headers.get("Authorization")):
            self._secrets.add(token.removeprefix("Bearer "))
        if request.method != "POST":
            return None
        if not (self.greeted or sse):
            # The SDK answers a refusal by trying the older greeting.
            self.refusal = status if response.is_error else None
            return None
        if status < 300 or status in (307, 308):
            return None
        message = await _error_message(response)
        # The specification asks for 404. Many servers send 400.
        forgotten = status == 404 or (status == 400 and "session" in response.text.lower())
        if forgotten and (sse or MCP_SESSION_ID in request.headers):
            return NotDeliveredError(_SESSION_EXPIRED)
        if message and not sse and status < 500 and status not in (401, 403):
            return None
        return self._refused(status, message)

    def _refused(self, status: int, message: str = "") -> UpstreamError:
        said = f" ({self.without_secrets(message)[:300]})" if message else ""
        advice = ""
        if status == 401 and (reason := why_no_oauth(self._spec)):
            advice = f" It {reason}, so runpyd does not sign in: check the credentials there."
        elif status in (401, 403):
            advice = " Check that its credentials allow this."
        elif status < 500 and not self.greeted:
            advice = " Check its URL and headers."
        # A gateway can fail, or send elsewhere, after the server has acted.
        kind = UpstreamError if 400 <= status < 500 else OutcomeUnknownError
        return kind(f"answered HTTP {status}{said}.{advice}")


class _HttpClient(httpx2.AsyncClient):
    """Ties each fault to its own request. The SDK would lose the status, and over HTTP+SSE the whole call."""

    def __init__(self, remote: Remote, **options: Any) -> None:
        super().__init__(timeout=_TIMEOUT, limits=_LIMITS, **options)
        self._remote = remote

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            response = await super().send(request, **options)
            failure = await self._remote.http_failure(response)
        except httpx2.RequestError as error:
            if not (failure := self._remote.network_failure(request, error)):
                raise
        if failure:
            raise _RequestFailedError(failure)
        return response


class _WatchedStream:
    """The SDK keeps quiet when a server's stream ends. This tells the connection's owner."""

    def __init__(self, stream: Any, on_end: Callable[[str], None]) -> None:
        self._stream, self._on_end = stream, on_end

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        return await anext(self._stream)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._on_end("closed the connection")
        await self._stream.aclose()


async def _error_message(response: httpx2.Response) -> str:
    """The message of the JSON-RPC error in a response; empty if it holds none."""
    async with contextlib.aclosing(response):
        await response.aread()
    try:
        body = response.json()
        return str(body["error"]["message"]) if body["jsonrpc"] else ""
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def _secrets_of(spec: RemoteSpec) -> set[str]:
    url = urlsplit(spec.url)
    in_url = [url.password or "", url.query, *(pair.partition("=")[2] for pair in url.query.split("&"))]
    in_headers = [word for _, value in spec.headers for word in value.split()]
    values = [spec.url, *in_url, *map(unquote, in_url), *in_headers]
    return {value for value in values if len(value) >= _SHORTEST_SECRET}
