"""Relays to a daemon elsewhere, over streamable HTTP. It sends that daemon no environment."""

import asyncio
import base64
import contextlib
import sys
import threading
from collections.abc import AsyncIterator, Mapping

import httpx

from runpyd.shim import messages
from runpyd.shim.messages import Message

_NAME_PARAMETERS = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


class _SessionExpiredError(Exception):
    """The daemon does not know the HTTP session, so it did not act on the message."""


class RemoteRelay:
    def __init__(self, url: str, token: str, query: Mapping[str, str]) -> None:
        address = httpx.URL(url)
        if address.path == "/":
            address = address.copy_with(path="/mcp")
        self._url = address.copy_with(params={**query, **address.params})
        self._place = f"{address.scheme}://{address.netloc.decode()}"
        self._http = httpx.AsyncClient(
            headers={
                "Authorization": f"Bearer {token}",
                "Accept": "application/json, text/event-stream",
                "Content-Type": "application/json",
            },
            timeout=httpx.Timeout(30, read=None, pool=None),
            limits=httpx.Limits(max_connections=None),
        )
        self._session_headers: dict[str, str] = {}
        self._initialize: Message | None = None
        self._renewing = asyncio.Lock()
        self._requests: dict[str | int, asyncio.Task[None]] = {}

    async def run(self) -> int:
        async with self._http:
            async with asyncio.TaskGroup() as group:
                async for line in _stdin_lines():
                    message = messages.parse(line)
                    number = messages.request_id(message)
                    if number is not None and message["method"] != "initialize":
                        self._requests[number] = group.create_task(self._relay(line, message))
                        continue
                    cancelled = self._requests.get(messages.cancelled_id(message))  # type: ignore[arg-type]
                    if self._initialize or not cancelled:
                        await self._relay(line, message)
                    if cancelled:  # In the modern era, closing the response is the cancellation.
                        cancelled.cancel()
            # Ends the HTTP session, and with it a runpyd session that was only this shim's.
            with contextlib.suppress(httpx.HTTPError):
                await self._http.delete(self._url, headers=self._session_headers, timeout=2)
        return 0

    async def _relay(self, line: bytes, message: Message) -> None:
        number = messages.request_id(message)
        if message.get("method") == "initialize":
            self._initialize, self._session_headers = message, {}
        try:
            session = self._session_headers
            try:
                problem = await self._post(line, message)
            except _SessionExpiredError:
                await self._renew(session)
                problem = await self._post(line, message)
        except (httpx.ConnectError, httpx.ConnectTimeout, _SessionExpiredError) as error:
            problem = f"The runpyd daemon at {self._place} cannot be reached ({error}). Nothing was run."
        except httpx.HTTPError:
            problem = messages.LOST_CALL
        finally:
            self._requests.pop(number, None)  # type: ignore[arg-type]
        if problem and number is not None:
            messages.warn(problem)
            messages.fail(message, problem)

    async def _renew(self, expired: Mapping[str, str]) -> None:
        async with self._renewing:
            if self._session_headers is expired and self._initialize:
                for message in (self._initialize, {"jsonrpc": "2.0", "method": "notifications/initialized"}):
                    await self._post(messages.encode(message), message, quietly=True)

    async def _post(self, line: bytes, message: Message, quietly: bool = False) -> str | None:
        """Forwards what comes back. Returns the problem if the answer to a request was not among it."""
        async with self._http.stream(
            "POST", self._url, content=line, headers=self._headers(message)
        ) as response:
            if response.status_code == 404 and "mcp-session-id" in response.request.headers:
                raise _SessionExpiredError("its session expired")
            if response.status_code == 401:
                return f"The runpyd daemon at {self._place} refused RUNPYD_TOKEN. `runpyd token` there prints it."
            if (
                "json" not in (kind := response.headers.get("content-type", ""))
                and "event-stream" not in kind
            ):
                said = (await response.aread()).decode(errors="replace").strip()[:300]
                return f"The runpyd daemon at {self._place} answered HTTP {response.status_code}. {said}"
            async for answer in _answers(response):
                final = "method" not in answer
                if final and message.get("method") == "initialize" and isinstance(answer.get("result"), dict):
                    self._session_headers = {
                        "mcp-session-id": response.headers.get("mcp-session-id", ""),
                        "mcp-protocol-version": str(answer["result"].get("protocolVersion")),
                    }
                if not quietly:
                    messages.to_editor(
                        messages.encode(answer | {"id": message.get("id")} if final else answer)
                    )
                if final:
                    return None
        return messages.LOST_CALL

    def _headers(self, message: Message) -> Mapping[str, str]:
        if not (version := messages.modern_version(message)):
            return {} if message.get("method") == "initialize" else self._session_headers
        method = str(message.get("method"))
        headers = {"mcp-protocol-version": version, "mcp-method": method}
        if method in _NAME_PARAMETERS:
            headers["mcp-name"] = str(messages.params(message).get(_NAME_PARAMETERS[method]))
        return {name: _header_value(value) for name, value in headers.items()}


def _header_value(value: str) -> str:
    if value.isascii() and value.isprintable() and value == value.strip() and not value.startswith("=?"):
        return value
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="


async def _answers(response: httpx.Response) -> AsyncIterator[Message]:
    if "event-stream" not in response.headers["content-type"]:
        if answer := messages.parse(await response.aread()):
            yield answer
        return
    # Not aiter_lines, which also breaks at separators that JSON allows inside a string.
    unfinished = bytearray()
    async for chunk in response.aiter_bytes():
        unfinished += chunk
        if b"\n" in chunk:
            *lines, unfinished = unfinished.split(b"\n")
            for line in lines:
                if line.startswith(b"data:") and (answer := messages.parse(bytes(line[5:]))):
                    yield answer


async def _stdin_lines() -> AsyncIterator[bytes]:
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[bytes] = asyncio.Queue()

    def read() -> None:
        for line in filter(bytes.strip, sys.stdin.buffer):
            loop.call_soon_threadsafe(lines.put_nowait, line)
        loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        yield line
