"""A persistent connection to one server: started on first use, again after a fault, and stopped when idle."""

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from runpyd.redaction import Redactor
from runpyd.settings import Settings
from runpyd.tasks import Tasks, finishes_within
from runpyd.upstream.client import UpstreamClient
from runpyd.upstream.errors import OutcomeUnknownError, UpstreamError
from runpyd.upstream.oauth.sign_in import SignIn
from runpyd.upstream.remote import NotDeliveredError, Remote, SignInError
from runpyd.upstream.spec import RemoteSpec, ServerEntry, StdioSpec
from runpyd.upstream.tools import Toolset

T = TypeVar("T")
log = logging.getLogger(__name__)

CRASH_LIMIT = 5
COOL_DOWN_SECONDS = 30
_FIRST_BACKOFF_SECONDS = 0.2
# How long a new call waits for a silent server before replacing it; longer if other calls still wait for it.
_SILENT_SECONDS, _SILENT_BUT_AWAITED_SECONDS = 3, 120
# A server that is slow to start gives up its turn after this long, so that it holds nobody up.
_TURN_SECONDS = 5


class Connection:
    """Its errors read on from the server's name: "did not start: ..."."""

    def __init__(
        self,
        entry: ServerEntry,
        settings: Settings,
        redactor: Redactor,
        starts: asyncio.Semaphore,
        tasks: Tasks,
        sign_in: SignIn | None = None,
        login_command: str = "",
    ) -> None:
        assert isinstance(entry.spec, StdioSpec | RemoteSpec)
        self.entry = entry
        self.last_error: str | None = None
        self.on_idle: Callable[[], None] = lambda: None
        self._spec = self._configured = entry.spec
        self._settings, self._redactor, self._starts, self._tasks = settings, redactor, starts, tasks
        self._sign_in, self._login_command = sign_in, login_command
        self._client: UpstreamClient | None = None
        # The current client, and retired ones that still await answers.
        self._open: set[UpstreamClient] = set()
        self._starting: asyncio.Task[UpstreamClient | str] | None = None
        self._checking: asyncio.Task[None] | None = None
        self._listing = asyncio.Lock()
        self._tools: tuple[UpstreamClient, int, Toolset] | None = None
        self._legacy = False
        self._failures = self._fresh_starts = 0
        self._failed_at = self._used_at = self._checking_since = 0.0
        self._restarted = False
        self._users = 0
        self._idle_timer: asyncio.TimerHandle | None = None

    @property
    def state(self) -> str:
        if self._client:
            return "connected"
        return "starting" if self._starting else "failed" if self.last_error else "idle"

    @property
    def warning(self) -> str | None:
        return self._client.warning if self._client else None

    async def tools(self, refresh: bool = False) -> Toolset:
        async def list_tools(client: UpstreamClient) -> Toolset:
            before = self._tools
            if before and not refresh and before[:2] == (client, client.tool_changes):
                return before[2]
            async with self._listing:
                # Else another caller has just asked.
                if self._tools is before or not self._tools or self._tools[0] is not client:
                    changes = client.tool_changes
                    try:
                        listing = await client.list_tools(self._start_timeout)
                    except OutcomeUnknownError as error:
                        self._check_health(client)
                        raise UpstreamError(str(error)) from None
                    self._redactor.redact_descriptions(listing)
                    self._tools = (client, changes, Toolset(listing))
                return self._tools[2]

        return await self._use(list_tools)

    async def call(
        self, tool: str, arguments: dict[str, Any], seconds: float | None, on_sending: Callable[[], None]
    ) -> dict[str, Any]:
        announced = False

        async def call_tool(client: UpstreamClient) -> dict[str, Any]:
            nonlocal announced
            if not announced:
                announced = True
                on_sending()
            try:
                envelope = await client.call_tool(tool, arguments, seconds)
            except (OutcomeUnknownError, asyncio.CancelledError):
                self._check_health(client)
                raise
            self._failures = 0
            return envelope

        return await self._use(call_tool)

    async def read(self, method: str, params: dict[str, Any], seconds: float | None) -> dict[str, Any] | None:
        """A request about resources or prompts. None if the server does not offer it."""

        async def read(client: UpstreamClient) -> dict[str, Any] | None:
            try:
                return await client.read(method, params, seconds)
            except (OutcomeUnknownError, asyncio.CancelledError):
                self._check_health(client)
                raise

        return await self._use(read)

    def take_restart(self) -> bool:
        """True once after a silent server was replaced."""
        restarted, self._restarted = self._restarted, False
        return restarted

    def start_afresh(self) -> None:
        """Forget past failures, and connect anew on the next use. Calls under way still get their answers."""
        self._failures, self.last_error = 0, None
        self._fresh_starts += 1
        client, self._client = self._client, None
        if client:
            client.retire("closed the connection")

    def stop(self) -> None:
        """End the server, if it runs. The next use starts it again."""
        if self._idle_timer:
            self._idle_timer.cancel()
            self._idle_timer = None
        for task in filter(None, (self._starting, self._checking)):
            task.cancel()
        self._client = None
        for client in self._open:
            client.end("was stopped")

    @property
    def _start_timeout(self) -> float:
        return self.entry.start_timeout or self._settings.server_start_timeout

    async def _use(self, request: Callable[[UpstreamClient], Awaitable[T]]) -> T:
        with self._in_use():
            # Only a request that is known not to have run gets a second try, on a new connection.
            with contextlib.suppress(NotDeliveredError):
                return await request(await self._connected())
            return await request(await self._connected())

    async def _connected(self) -> UpstreamClient:
        if (checking := self._checking) and (client := self._client):
            # Nobody ends a silent server until it is wanted again: it may be finishing a long write.
            answered = await finishes_within(0 if client.calls_in_flight else _SILENT_SECONDS, checking)
            overdue = time.monotonic() - self._checking_since > _SILENT_BUT_AWAITED_SECONDS
            if not answered and not client.ended.done() and (overdue or not client.calls_in_flight):
                self._restarted = True
                client.end("stopped answering")
        if self._client and not self._client.ended.done():
            return self._client
        # In a task of its own, so that a caller's time-out does not waste a slow start.
        starting = self._starting = self._starting or self._tasks.spawn(self._start())
        await asyncio.wait([starting])
        outcome = "was stopped." if starting.cancelled() else starting.result()
        if isinstance(outcome, str):
            raise UpstreamError(outcome)
        return outcome

    async def _start(self) -> UpstreamClient | str:
        try:
            waited = time.monotonic() - self._failed_at
            if self._failures >= CRASH_LIMIT and waited < COOL_DOWN_SECONDS:
                return (
                    f"failed {self._failures} times in a row, and is left alone for another "
                    f"{COOL_DOWN_SECONDS - waited:.0f} s. Last time it {self.last_error}"
                )
            if 1 < self._failures < CRASH_LIMIT:
                await asyncio.sleep(_FIRST_BACKOFF_SECONDS * 2 ** (self._failures - 2) - waited)
            client = await self._launch_with_current_sign_in()
            if client.ended.done():
                return self._note_failure(client, "" if client.remote else "did not start: it ")
            log.info("Connected to %s", self.entry.name)
            self._client, self._spec, self._legacy, self.last_error = (
                client,
                client.spec,
                not client.modern,
                None,
            )
            self._open.add(client)
            client.drained.add_done_callback(lambda _: self._open.discard(client))
            client.ended.add_done_callback(lambda _: self._lost(client))
            return client
        finally:
            self._starting = None

    async def _launch_with_current_sign_in(self) -> UpstreamClient:
        while True:
            fresh_starts = self._fresh_starts
            client = await self._launch_with_fallbacks()
            if fresh_starts == self._fresh_starts:
                return client
            client.end("was stopped")

    async def _launch_with_fallbacks(self) -> UpstreamClient:
        spec = self._spec
        first = await self._launch(spec, self._legacy)
        if not first.ended.done():
            return first
        refusal = first.remote.refusal if first.remote else None
        if isinstance(spec, RemoteSpec) and spec.sse_fallback and refusal in (400, 404, 405):
            second = await self._launch(dataclasses.replace(spec, transport="sse"), self._legacy)
            if isinstance(second.fault, SignInError):
                return second
        elif self._failures or isinstance(spec, RemoteSpec) or not first.ended.result().startswith("exited"):
            # It may have been upgraded, so the next start tries everything again.
            self._spec, self._legacy = self._configured, False
            return first
        else:
            # Some older servers exit when the first message is not `initialize`.
            second = await self._launch(spec, legacy=True)
        return first if second.ended.done() else second

    async def _launch(self, spec: Any, legacy: bool) -> UpstreamClient:
        remote = Remote(spec, self._sign_in, self._login_command) if isinstance(spec, RemoteSpec) else None
        client = UpstreamClient(spec, self._settings.state, self.entry.root, legacy, remote)
        try:
            async with self._starts:
                self._tasks.spawn(client.own())
                started = self._tasks.spawn(client.started(self._start_timeout))
                await asyncio.wait([started], timeout=_TURN_SECONDS)
            await started
        except asyncio.CancelledError:
            client.end("was stopped")
            raise
        return client

    def _lost(self, client: UpstreamClient) -> None:
        if self._client is client:
            self._client = None
            self._note_failure(client)

    def _note_failure(self, client: UpstreamClient, preface: str = "") -> str:
        what = preface + client.obituary()
        log.warning("Server %s %s", self.entry.name, what)
        # These cost the server nothing, and can be over at any moment.
        if not isinstance(client.fault, NotDeliveredError | SignInError):
            self._failures += 1
        self._failed_at, self.last_error = time.monotonic(), what
        return what

    def _check_health(self, client: UpstreamClient) -> None:
        """After a call that got no answer: tell a slow tool from a server that no longer answers at all."""

        async def check() -> None:
            try:
                await client.list_tools(None)
            except UpstreamError:
                pass  # An error is an answer too, or else the connection has ended.
            finally:
                self._checking = None

        if not (self._checking or client.ended.done()):
            self._checking, self._checking_since = self._tasks.spawn(check()), time.monotonic()

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            self._used_at = time.monotonic()
            if not self._idle_timer:
                self._stop_if_idle()

    def _stop_if_idle(self) -> None:
        limit = self._settings.server_idle_timeout
        left = limit if self._users or self._starting else self._used_at + limit - time.monotonic()
        if left > 0:
            self._idle_timer = asyncio.get_running_loop().call_later(left, self._stop_if_idle)
        else:
            self.stop()
            self.on_idle()
