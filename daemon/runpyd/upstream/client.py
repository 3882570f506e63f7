"""One life of a connection, from its start to its end. A single task owns the SDK's client throughout."""

import asyncio
import contextlib
import itertools
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import anyio
import mcp
from mcp import types
from mcp.client.oauth import OAuthError
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from runpyd import __version__
from runpyd.state import StateDir
from runpyd.tail import Tail
from runpyd.tasks import finishes_within
from runpyd.upstream.elicitation import CAPABILITY, Elicitations
from runpyd.upstream.errors import OutcomeUnknownError, UpstreamError
from runpyd.upstream.remote import NotDeliveredError, Remote
from runpyd.upstream.resources import METHODS
from runpyd.upstream.shortcut import Shortcut
from runpyd.upstream.spec import RemoteSpec, StdioSpec
from runpyd.upstream.stdio import stdio_transport

_MAX_PAGES = 1000
_CLOSE_SECONDS = 3
_envelopes: ContextVar[list[dict[str, Any]]] = ContextVar("envelopes")


async def _keep_envelope(
    message: Any, call_next: Callable[[Any], Awaitable[dict[str, Any]]]
) -> dict[str, Any]:
    """Take results as they came, and show the SDK a stand-in: it rejects a whole result for one odd part."""
    envelopes = _envelopes.get(None)
    if envelopes and envelopes[-1].get("resultType") == "input_required":
        return (
            envelopes.pop()
        )  # From the shortcut. The SDK goes on from there, and the call is not sent twice.
    result = await call_next(message)
    if envelopes is None or message.method not in ("tools/call", "tools/list", *METHODS):
        return result
    if result.get("resultType") == "input_required":
        return result
    envelopes.append(result)
    if message.method == "tools/call":
        return {"resultType": "complete", "content": []}
    if method := METHODS.get(message.method):
        return {"resultType": "complete", method.key: [], "ttlMs": 0, "cacheScope": "private"}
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
        self,
        spec: StdioSpec | RemoteSpec,
        state: StateDir,
        root: Path | None,
        legacy: bool,
        remote: Remote | None = None,
    ) -> None:
        self.spec, self.remote = spec, remote
        self.stderr = Tail()
        self.calls_in_flight = 0
        # Counts the server's announcements that its tools changed.
        self.tool_changes = 0
        self.modern = False
        # What ended it, if HTTP or the sign-in did.
        self.fault: UpstreamError | None = None
        self.warning: str | None = None
        loop = asyncio.get_running_loop()
        # Resolves, with what happened, as soon as the connection is of no more use.
        self.ended: asyncio.Future[str] = loop.create_future()
        # Resolves once nothing more is awaited from the server: later than `ended` if it was retired.
        self.drained: asyncio.Future[None] = loop.create_future()
        self._requests = 0
        self._shortcut: Shortcut | None = None
        self._elicitations = Elicitations()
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
            self.fault = self.remote.translate(_first_leaf(error)) if self.remote else None
            self.end(str(self.fault or self._explain(error)))
        finally:
            self.end("was stopped")

    def end(self, reason: str) -> None:
        self.retire(reason)
        if not self.drained.done():
            self.drained.set_result(None)

    def retire(self, reason: str) -> None:
        """Take no more requests, but let those under way get their answers."""
        if not self.ended.done():
            self.ended.set_result(reason)
            if not self._ready.done():
                self._scope.cancel()
        if not (self._requests or self.drained.done()):
            self.drained.set_result(None)

    async def started(self, seconds: float) -> bool:
        """False if it ended first; `obituary` then says why."""
        outcomes: list[asyncio.Future[Any]] = [self._ready, self.ended]
        if not (await asyncio.wait(outcomes, timeout=seconds, return_when=asyncio.FIRST_COMPLETED))[0]:
            self.end(f"did not answer within {seconds:g} s (RUNPYD_SERVER_START_TIMEOUT)")
        return not self.ended.done()

    def obituary(self) -> str:
        reason = self.ended.result()
        said = str(self.stderr)
        return f"{reason}. The end of its stderr:\n{said}" if said else f"{reason.rstrip('.')}."

    async def list_tools(self, seconds: float | None) -> list[Any]:
        listing: list[Any] = []
        cursors: set[str] = set()
        params = None
        while True:
            try:
                page = await self._request(seconds, lambda client: client.session.list_tools(params=params))  # noqa: B023
            except MCPError as error:
                if error.code == types.METHOD_NOT_FOUND:  # It offers only prompts or resources.
                    return listing
                raise UpstreamError(f"could not list its tools: {self._shown(error)}") from None
            listing += _listed(page)
            if not (cursor := page.get("nextCursor")):
                return listing
            if str(cursor) in cursors or len(cursors) >= _MAX_PAGES:
                self.warning = "repeats its page cursor without end, so its list of tools may be incomplete."
                return listing
            cursors.add(str(cursor))
            params = types.PaginatedRequestParams(cursor=str(cursor))

    async def call_tool(self, name: str, arguments: dict[str, Any], seconds: float | None) -> dict[str, Any]:
        async def send(client: mcp.Client) -> None:
            if self._shortcut:
                _envelopes.get().append(envelope := await self._shortcut.call_tool(name, arguments))
                if envelope.get("resultType") != "input_required":
                    return
            await client.call_tool(name, arguments)

        self.calls_in_flight += 1
        try:
            with self._elicitations.during_call():
                return await self._request(seconds, send)
        except MCPError as error:
            raise UpstreamError(f"answered with an error: {self._shown(error)} (code {error.code})") from None
        finally:
            self.calls_in_flight -= 1

    async def read(
        self, method: str, params: Mapping[str, Any], seconds: float | None
    ) -> dict[str, Any] | None:
        """A request about resources or prompts. None if the server does not offer it."""
        self.calls_in_flight += 1
        try:
            return await self._request(seconds, lambda client: METHODS[method].send(client, params))
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND:
                return None
            raise UpstreamError(f"answered with an error: {self._shown(error)} (code {error.code})") from None
        finally:
            self.calls_in_flight -= 1

    async def _request(
        self, seconds: float | None, send: Callable[[mcp.Client], Awaitable[Any]]
    ) -> dict[str, Any]:
        """The server's own errors leave as MCPError. Every other failure is translated here."""
        if self.ended.done():
            raise (NotDeliveredError if self.remote else UpstreamError)(self.obituary())
        envelopes: list[dict[str, Any]] = []
        token = _envelopes.set(envelopes)
        self._requests += 1
        try:
            async with asyncio.timeout(seconds):
                await send(self._ready.result())
            return envelopes[-1]
        except (TimeoutError, RequestTimeoutError):
            raise OutcomeUnknownError(f"did not answer within {seconds or 0:g} s.") from None
        except Exception as error:
            raise await self._translate(error) from None
        finally:
            _envelopes.reset(token)
            self._requests -= 1
            if self.ended.done():
                self.retire(self.ended.result())

    async def _translate(self, error: Exception) -> Exception:
        if self.remote and (fault := self.remote.translate(error)):
            if isinstance(fault, NotDeliveredError):
                self.fault = fault
                self.retire(str(fault))
            return fault
        if isinstance(error, ConnectionClosedError):
            if not self.remote:
                await finishes_within(1, self.ended)
            if self.ended.done():
                return OutcomeUnknownError(self.obituary())
        elif isinstance(error, MCPError):
            return error
        return OutcomeUnknownError(f"{self._explain(error)}.")

    def _new_client(self) -> mcp.Client:
        transport: Any
        if isinstance(self.spec, StdioSpec):
            transport = stdio_transport(self.spec, self._state, self.stderr, self._set_shortcut, self.end)
        else:
            assert self.remote
            transport = self.remote.transport(self._end_if_ready)
        return mcp.Client(
            transport,
            # Servers on HTTP+SSE predate discovery, and some drop the stream when they are asked for it.
            mode="legacy" if self._legacy or self.spec.transport == "sse" else "auto",
            client_info=types.Implementation(name="runpyd", version=__version__),
            middleware=[_keep_envelope],
            message_handler=self._on_message,
            list_roots_callback=self._list_roots if self._root else None,
            elicitation_callback=self._elicitations.answer,
            elicitation_capabilities=CAPABILITY,
            validate_tool_results=False,
            cache=None,
        )

    def _set_shortcut(self, shortcut: Shortcut) -> None:
        self._shortcut = shortcut

    async def _serve(self, client: mcp.Client) -> None:
        tools = client.server_capabilities.tools
        if self.remote:
            self.remote.greeted = True
        async with anyio.create_task_group() as group:
            if self.modern and tools and tools.list_changed:
                group.start_soon(self._listen, client)
            self._ready.set_result(client)
            await asyncio.shield(self.drained)
            group.cancel_scope.cancel()

    async def _listen(self, client: mcp.Client) -> None:
        for pause in itertools.chain((1, 2, 5, 10), itertools.repeat(30)):
            with contextlib.suppress(MCPError, OAuthError, SubscriptionLost):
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

    def _end_if_ready(self, reason: str) -> None:
        # Before that, the error that is on its way says more.
        if self._ready.done():
            self.end(reason)

    def _explain(self, error: BaseException) -> str:
        error = _first_leaf(error)
        if isinstance(error, UpstreamError):
            return f"could not be run: {error}"
        cause = error.__cause__ if isinstance(error, ConnectionClosedError) and error.__cause__ else error
        said = f": {self._shown(cause)[:300]}" if str(cause) else ""
        return f"failed ({type(cause).__name__}{said})"

    def _shown(self, error: BaseException) -> str:
        return self.remote.without_secrets(str(error)) if self.remote else str(error)


def _first_leaf(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
