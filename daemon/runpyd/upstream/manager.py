"""All upstream connections. Callers whose servers are equal, and equally scoped, share one."""

import asyncio
import contextlib
from collections.abc import Hashable
from typing import Any

from runpyd.caller import Caller
from runpyd.redaction import Redactor
from runpyd.settings import Settings
from runpyd.tasks import Tasks
from runpyd.upstream.connection import Connection
from runpyd.upstream.errors import UpstreamError
from runpyd.upstream.oauth.sign_in import SignIn, why_no_oauth
from runpyd.upstream.oauth.store import TokenStore
from runpyd.upstream.oauth.wording import login_command
from runpyd.upstream.processes import leftovers
from runpyd.upstream.remote import silence_transport_logs
from runpyd.upstream.spec import RemoteSpec, ServerEntry

STARTS_AT_ONCE = 4

_Key = tuple[Hashable, Hashable, Hashable, int | None]


class Upstreams:
    def __init__(self, settings: Settings, redactor: Redactor) -> None:
        self._settings, self._redactor = settings, redactor
        self._connections: dict[_Key, Connection] = {}
        self._starts = asyncio.Semaphore(STARTS_AT_ONCE)
        self._tasks = Tasks()
        self._closed = False
        # For whoever keeps a list of connections: it is emptied when any of them is forgotten.
        self.memo: dict[Hashable, Any] = {}
        self._tokens = TokenStore(settings.state.root / "sign-ins", redactor.learn)
        self._sign_ins: dict[RemoteSpec, SignIn] = {}
        silence_transport_logs()

    async def end_leftovers(self) -> None:
        await asyncio.gather(*(asyncio.to_thread(tree.end) for tree in leftovers(self._settings.state)))

    def connection(self, entry: ServerEntry, caller: Caller, session_id: int | None) -> Connection:
        """Nothing starts until the connection is used."""
        if self._closed:
            raise UpstreamError("cannot be reached: the daemon is stopping.")
        key = _key(entry, caller, session_id)
        if key not in self._connections:
            sign_in = None
            with contextlib.suppress(UpstreamError):
                sign_in = self.sign_in(entry)
            login = login_command(entry, caller)
            self._connections[key] = Connection(
                entry, self._settings, self._redactor, self._starts, self._tasks, sign_in, login
            )
            self._connections[key].on_idle = lambda: self._forget(key)
        return self._connections[key]

    def sign_in(self, entry: ServerEntry, even_if_unused: bool = False) -> SignIn:
        """`even_if_unused`: also where the config rules OAuth out, since tokens may be left from before."""
        spec = entry.spec
        if not isinstance(spec, RemoteSpec):
            kind = "built in" if entry.built_in else "a local command"
            raise UpstreamError(f"is {kind}. Only a server with a URL has a sign-in.")
        if not even_if_unused and (reason := why_no_oauth(spec)):
            raise UpstreamError(f"{reason}, so runpyd does not sign in. To use OAuth, change {entry.source}.")
        if spec not in self._sign_ins:
            self._sign_ins[spec] = SignIn(spec, self._tokens)
        return self._sign_ins[spec]

    def sign_in_changed(self, entry: ServerEntry) -> None:
        """An HTTP session and a list of tools belong to whoever was signed in when they began."""
        assert isinstance(entry.spec, RemoteSpec)
        for connection in self._connections.values():
            spec = connection.entry.spec
            if isinstance(spec, RemoteSpec) and spec.url == entry.spec.url and not why_no_oauth(spec):
                connection.start_afresh()

    def status(self, entry: ServerEntry, caller: Caller) -> tuple[str, str | None]:
        """A server's state and last error. For one that is private to sessions, that of any of them."""
        if entry.built_in:
            return "connected", None
        wanted = _key(entry, caller, None)[:3]
        for key, connection in self._connections.items():
            if key[:3] == wanted:
                problem = connection.last_error or connection.warning
                return connection.state, f"It {problem}" if problem else None
        return "idle", None

    def running(self) -> list[str]:
        return sorted(each.entry.name for each in self._connections.values() if each.state == "connected")

    def end_session(self, session_id: int) -> None:
        for key in [key for key in self._connections if key[3] == session_id]:
            self._forget(key)

    async def close(self) -> None:
        self._closed = True
        for key in list(self._connections):
            self._forget(key)
        await self._tasks.wait()

    def _forget(self, key: _Key) -> None:
        if connection := self._connections.pop(key, None):
            self.memo.clear()
            connection.stop()


def _key(entry: ServerEntry, caller: Caller, session_id: int | None) -> _Key:
    project = None if entry.scope == "shared" else caller.project
    # A remote connection has no process to share, and its errors name the command that signs in to it.
    server = (entry.spec, entry.name) if isinstance(entry.spec, RemoteSpec) else entry.spec
    return server, entry.root, project, session_id if entry.scope == "session" else None
