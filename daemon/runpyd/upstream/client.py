"""One life of a connection, from its start to its end. A single task owns the SDK's client throughout."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import anyio
import mcp
from mcp import types
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from runpyd import __version__
from runpyd.state import StateDir
from runpyd.tail import Tail
from runpyd.tasks import finishes_within
from runpyd.upstream.errors import OutcomeUnknownError, UpstreamError
from runpyd.upstream.remote import remote_transport
from runpyd.upstream.spec import RemoteSpec, StdioSpec
from runpyd.upstream.stdio import stdio_transport
from runpyd.upstream.tools import Toolset

log = logging.getLogger(__name__)

_MAX_PAGES = 1000
_CLOSE_SECONDS = 3
_envelopes: ContextVar[list[dict[str, Any]]] = ContextVar("envelopes")


async def _keep_envelope(
    message: Any, call_next: Callable[[Any], Awaitable[dict[str, Any]]]
) -> dict[str, Any]:
    """Take results as they came, and show the SDK a stand-in: it rejects a whole result for one odd part."""
    result = await call_next(message)
    envelopes = _envelopes.get(None)
    if envelopes is None or message.method not in ("tools/call", "tools/list"):
        return result
    if result.get("resultType") == "input_required":
        return result
    envelopes.append(result)
    if message.method == "tools/call":
        return {"resultType": "complete", "content": []}
    # The SDK reads from the schemas which arguments it must mirror in HTTP headers.
    schemas = [
        {"name": tool["name"], "inputSchema": tool["inputSchema"] | {"type": "object"}}
        for tool in _listed(result)
        if isinstance(tool, dict)
        and isinstance(tool.get("name"), str)
        and isinstance(tool.get("inputSchema"), dict)
        and "x-mcp-header" in str(tool["inputSchema"])
    ]
    return {"resultType": "complete", "tools": schemas, "ttlMs": 0, "cacheScope": "private"}


def _listed(page: Mapping[str, Any]) -> list[Any]:
    return page["tools"] if isinstance(page.get("tools"), list) else []


class UpstreamClient:
    def __init__(
        self, spec: StdioSpec | RemoteSpec, state: StateDir, root: Path | None, legacy: bool
    ) -> None:
        self.spec = spec
        self.stderr = Tail()
        self.calls_in_flight = 0
        # Counts the server's announcements that its tools changed.
        self.tool_changes = 0
        self.modern = False
        self.last_refusal: int | None = None
        self.warning: str | None = None
        loop = asyncio.get_running_loop()
        # Resolves, with what happened, as soon as the connection is of no more use.
        self.ended: asyncio.Future[str] = loop.create_future()
        self._ready: asyncio.Future[mcp.Client] = loop.create_future()
        self._state, self._root, self._legacy = state, root, legacy
        self._scope = anyio.CancelScope()

    async def own(self) -> None:
        """The owner task. It returns once the server's processes are gone."""
        try:
            with self._scope:
                async with self._new_client() as client:
                    self.modern = client.protocol_version in MODERN_PROTOCOL_VERSIONS
                    await self._serve(client)
                    self._scope.deadline = anyio.current_time() + _CLOSE_SECONDS
        except Exception as error:
            log.debug("A connection ended with an error", exc_info=True)
            self.end(_explain(error))
        finally:
            self.end("was stopped")

    def end(self, reason: str) -> None:
        if not self.ended.done():
            self.ended.set_result(reason)
            if not self._ready.done():
                self._scope.cancel()

    async def started(self, seconds: float) -> bool:
        """False if it ended first; `obituary` then says why."""
        outcomes: list[asyncio.Future[Any]] = [self._ready, self.ended]
        if not (await asyncio.wait(outcomes, timeout=seconds, return_when=asyncio.FIRST_COMPLETED))[0]:
            self.end(f"did not answer within {seconds:g} s (RUNPYD_SERVER_START_TIMEOUT)")
        return not self.ended.done()

    def obituary(self) -> str:
        reason = self.ended.result()
        if self.last_refusal and not self._ready.done():
            reason = f"answered HTTP {self.last_refusal}; check its URL and headers"
        said = str(self.stderr)[-1500:]
        return f"{reason}. The end of its stderr:\n{said}" if said else f"{reason.rstrip('.')}."

    async def list_tools(self, seconds: float) -> Toolset:
        listing: list[Any] = []
        cursors: set[str] = set()
        params = None
        while True:
            try:
                page = await self._request(seconds, lambda client: client.session.list_tools(params=params))  # noqa: B023
            except MCPError as error:
                if error.code == types.METHOD_NOT_FOUND:  # It offers only prompts or resources.
                    return Toolset(listing)
                raise UpstreamError(f"could not list its tools: {error}") from None
            listing += _listed(page)
            if not (cursor := page.get("nextCursor")):
                return Toolset(listing)
            if str(cursor) in cursors or len(cursors) >= _MAX_PAGES:
                self.warning = "repeats its page cursor without end, so its list of tools may be incomplete."
                return Toolset(listing)
            cursors.add(str(cursor))
            params = types.PaginatedRequestParams(cursor=str(cursor))

    async def call_tool(self, name: str, arguments: dict[str, Any], seconds: float | None) -> dict[str, Any]:
        self.calls_in_flight += 1
        try:
            return await self._request(seconds, lambda client: client.call_tool(name, arguments))
        except MCPError as error:
            raise UpstreamError(f"answered with an error: {error} (code {error.code})") from None
        finally:
            self.calls_in_flight -= 1

    async def _request(
        self, seconds: float | None, send: Callable[[mcp.Client], Awaitable[Any]]
    ) -> dict[str, Any]:
        """The server's own errors leave as MCPError. Every other failure is translated here."""
        if self.ended.done():
            raise UpstreamError(self.obituary())
        envelopes: list[dict[str, Any]] = []
        token = _envelopes.set(envelopes)
        self.last_refusal = None
        try:
            async with asyncio.timeout(seconds):
                await send(self._ready.result())
            return envelopes[-1]
        except SessionNotFoundError:
            self.end("let its HTTP session expire")
            raise UpstreamError(
                "let its HTTP session expire. The call did not run; the next reconnects."
            ) from None
        except (TimeoutError, RequestTimeoutError):
            raise OutcomeUnknownError(f"did not answer within {seconds or 0:g} s.") from None
        except ConnectionClosedError as error:
            if isinstance(self.spec, StdioSpec):
                await finishes_within(1, self.ended)
            if self.ended.done():
                raise OutcomeUnknownError(self.obituary()) from None
            raise OutcomeUnknownError(f"{_explain(error)}.") from None
        except MCPError as error:
            if not (status := self.last_refusal) or error.code != types.INTERNAL_ERROR:
                raise
            # A gateway can fail after the server has acted.
            raise (OutcomeUnknownError if status >= 500 else UpstreamError)(
                f"answered HTTP {status}."
            ) from None
        except Exception as error:
            log.debug("A request failed", exc_info=True)
            raise OutcomeUnknownError(f"{_explain(error)}.") from None
        finally:
            _envelopes.reset(token)

    def _new_client(self) -> mcp.Client:
        transport: Any
        if isinstance(self.spec, StdioSpec):
            transport = stdio_transport(self.spec, self._state, self.stderr, self.end)
        else:
            transport = remote_transport(self.spec, self._end_if_ready, self._note_refusal)
        return mcp.Client(
            transport,
            mode="legacy" if self._legacy else "auto",
            client_info=types.Implementation(name="runpyd", version=__version__),
            middleware=[_keep_envelope],
            message_handler=self._on_message,
            list_roots_callback=self._list_roots if self._root else None,
            validate_tool_results=False,
            cache=None,
        )

    async def _serve(self, client: mcp.Client) -> None:
        tools = client.server_capabilities.tools
        async with anyio.create_task_group() as group:
            if self.modern and tools and tools.list_changed:
                group.start_soon(self._listen, client)
            self._ready.set_result(client)
            await asyncio.shield(self.ended)
            group.cancel_scope.cancel()

    async def _listen(self, client: mcp.Client) -> None:
        for pause in (1, 2, 5, 10, 30):
            with contextlib.suppress(MCPError, SubscriptionLost):
                async with client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self.tool_changes += 1
            self.tool_changes += 1  # One may have been missed.
            await asyncio.sleep(pause)

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.tool_changes += 1

    async def _list_roots(self, context: object) -> types.ListRootsResult:
        assert self._root
        root = types.Root.model_validate({"uri": self._root.as_uri(), "name": self._root.name})
        return types.ListRootsResult(roots=[root])

    def _note_refusal(self, status: int) -> None:
        self.last_refusal = status
        # The SDK's HTTP+SSE client drops a refused message, and its caller would wait for ever.
        if self.spec.transport == "sse":
            self.end(f"answered HTTP {status}")

    def _end_if_ready(self, reason: str) -> None:
        # Before that, the error that is on its way says more.
        if self._ready.done():
            self.end(reason)


def _explain(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, UpstreamError):
        return f"could not be run: {error}"
    cause = error.__cause__ if isinstance(error, ConnectionClosedError) and error.__cause__ else error
    return (
        f"failed ({type(cause).__name__}: {str(cause)[:300]})"
        if str(cause)
        else f"failed ({type(cause).__name__})"
    )
