"""`runpyd.Client`: one session, over the operations that the command line uses."""

import asyncio
import base64
import codecs
import contextlib
import copy
import logging
import os
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from pathlib import Path
from typing import Any, Self

from runpyd.caller import describe_caller, session_fields
from runpyd.client.daemons import Daemon, PrivateDaemon, Servers, SharedDaemon
from runpyd.client.request import Request
from runpyd.client.results import Hits, Output, Result, read_hits, read_result
from runpyd.errors import RunpydError

log = logging.getLogger("runpyd")

_KIND = "python"


class Client:
    """Runs code in a sandbox where MCP servers are async functions. Use it with `async with`, which may nest.

    Args:
        servers: Config entries by name, for a private daemon. Without them, the user's shared daemon is used.
        project: The project's folder; by default the current one.
        session: A name under which variables outlive the client. Without one, they end when it closes.
        timeout: The seconds that a run may take unless it says otherwise; by default RUNPYD_TIMEOUT.
    """

    def __init__(
        self,
        *,
        servers: Servers | None = None,
        project: str | os.PathLike[str] | None = None,
        session: str | None = None,
        timeout: float | None = None,
    ) -> None:
        folder = None if project is None else os.fspath(project)
        self._caller = describe_caller(folder, session, _KIND) | {"client": "runpyd.Client"}
        self._daemon: Daemon = SharedDaemon() if servers is None else PrivateDaemon(servers, self._caller)
        self._timeout = timeout
        self._begin(session)

    @property
    def session(self) -> str | None:
        """The name that was given, if any."""
        return self._session

    @property
    def state_dir(self) -> Path:
        """The RUNPYD_STATE_DIR with which commands such as `runpyd approve` reach this client's daemon."""
        self._check_open()
        return self._daemon.state.base

    def with_session(self, session: str | None = None) -> Self:
        """Another client of the same daemon, not yet open. Runs in different sessions go on in parallel."""
        other = copy.copy(self)
        other._begin(session)
        return other

    async def __aenter__(self) -> Self:
        await self._daemon.hold()
        self._depth += 1
        return self

    async def __aexit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            for request in self._requests:
                request.hang_up()
            self._drop_lease()
            self._caller = self._caller | session_fields(self._session, _KIND)
        await self._daemon.release()

    async def run(
        self,
        code: str,
        *,
        timeout: float | None = None,
        servers: Sequence[str] = (),
        background: bool = False,
        cancel: bool = False,
    ) -> Result:
        """Run code as `run_python` would. Its failure is in the result; cancelling the task interrupts it."""
        events = self.stream(code, timeout=timeout, servers=servers, background=background, cancel=cancel)
        (result,) = [event async for event in events if isinstance(event, Result)]
        return result

    async def stream(
        self,
        code: str,
        *,
        timeout: float | None = None,
        servers: Sequence[str] = (),
        background: bool = False,
        cancel: bool = False,
    ) -> AsyncGenerator[Output | Result, None]:
        """As `run`, but yields all output as it comes, and the result last. Closing it interrupts the code."""
        arguments = {
            "code": code,
            "timeout": self._timeout if timeout is None else timeout,
            "servers": _names(servers),
            "background": background,
            "cancel": cancel,
        }
        # A character may be split between two events.
        decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in ("stdout", "stderr")}
        await self._keep_session()
        async with self._request("exec", arguments) as request:
            while (event := (answer := await request.receive()).get("event")) is not None:
                if "note" in event:
                    log.warning("%s", event["note"])
                    yield Output("note", event["note"])
                elif text := decoders[event["stream"]].decode(base64.b64decode(event["base64"])):
                    yield Output(event["stream"], text)
        for stream in ("stdout", "stderr"):
            if text := decoders[stream].decode(b"", final=True):
                yield Output(stream, text)
        yield read_result(answer["result"])

    async def search(
        self, query: str, *, limit: int = 5, servers: Sequence[str] = (), full: bool = False
    ) -> Hits:
        """The tools and skills that match best. `full` shortens nothing, and adds their schemas."""
        arguments = {"query": query, "limit": limit, "servers": _names(servers), "full": full}
        async with self._request("search_tools", arguments) as request:
            return read_hits((await request.receive())["result"])

    def _begin(self, session: str | None) -> None:
        self._session = session
        self._caller = self._caller | session_fields(session, _KIND)
        self._depth = 0
        self._requests: set[Request] = set()
        self._lease: Request | None = None
        self._leasing = asyncio.Lock()

    def _check_open(self) -> None:
        if not self._depth:
            raise RunpydError("This client is not open. Use it inside `async with client:`.")

    @contextlib.asynccontextmanager
    async def _request(self, op: str, arguments: dict[str, Any]) -> AsyncIterator[Request]:
        self._check_open()
        with await self._daemon.connect() as request:
            self._check_open()
            self._requests.add(request)
            try:
                # Not temporary, or the session would end with this request and not with the lease.
                await request.send(op, caller=self._caller | {"temporary": False}, arguments=arguments)
                yield request
            finally:
                self._requests.discard(request)

    async def _keep_session(self) -> None:
        """A session without a name lasts as long as one connection, so it ends even if the program is killed."""
        async with self._leasing:
            self._check_open()
            if self._session is not None or (self._lease and not self._lease.ended):
                return
            self._drop_lease()
            with contextlib.ExitStack() as cleanup:
                lease = cleanup.enter_context(await self._daemon.connect())
                await lease.send("script.open", caller=self._caller)
                await lease.receive()
                self._check_open()
                cleanup.pop_all()
            self._lease = lease

    def _drop_lease(self) -> None:
        if self._lease:
            self._lease.close()
        self._lease = None


def _names(servers: Sequence[str]) -> list[str]:
    return [servers] if isinstance(servers, str) else list(servers)
