"""The transports to a server behind a URL: streamable HTTP, and the older HTTP+SSE."""

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any, Self

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from runpyd.jsonlines import MAX_MESSAGE
from runpyd.upstream.spec import RemoteSpec

# No limit on reading or on waiting for a connection: the cell's clock bounds every call.
_TIMEOUT = httpx2.Timeout(30, read=None, pool=None)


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


@contextlib.asynccontextmanager
async def remote_transport(
    spec: RemoteSpec, on_end: Callable[[str], None], on_refusal: Callable[[int], None]
) -> AsyncIterator[tuple[Any, Any]]:
    """`on_refusal` gets each HTTP error status, which the SDK's own errors leave out."""

    async def note_status(response: httpx2.Response) -> None:
        if response.is_error and (response.request.method == "POST" or spec.transport == "sse"):
            on_refusal(response.status_code)

    def http_client(*_: Any, **__: Any) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=dict(spec.headers),
            timeout=_TIMEOUT,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=3),
            event_hooks={"response": [note_status]},
        )

    async with contextlib.AsyncExitStack() as stack:
        if spec.transport == "sse":
            transport = sse_client(spec.url, httpx_client_factory=http_client, max_sse_event_size=MAX_MESSAGE)
        else:
            transport = streamable_http_client(
                spec.url,
                http_client=await stack.enter_async_context(http_client()),
                max_sse_event_size=MAX_MESSAGE,
                keep_open_on_network_error=True,
            )
        read, write = await stack.enter_async_context(transport)
        yield _WatchedStream(read, on_end), write
