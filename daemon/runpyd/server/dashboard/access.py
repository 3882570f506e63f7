"""The dashboard's credentials. They live in memory only, and none of them is accepted anywhere else."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Callable

from runpyd.caller import Caller

TICKET_SECONDS = 300
# A key lapses once no page has used it for this long.
KEY_SECONDS = 12 * 3600
_KEPT = 64


class _Secrets:
    """Each stands for the caller who asked for the link, whose project and environment decide its servers."""

    def __init__(self, seconds: float, clock: Callable[[], float]) -> None:
        self._seconds, self._clock = seconds, clock
        # By digest, so that the time of a look-up says nothing of the secret. The least recently used first.
        self._held: dict[bytes, tuple[Caller, float]] = {}

    def put(self, secret: str, caller: Caller) -> str:
        self._held[_digest(secret)] = caller, self._clock() + self._seconds
        if len(self._held) > _KEPT:
            del self._held[next(iter(self._held))]
        return secret

    def take(self, secret: str) -> Caller | None:
        caller, deadline = self._held.pop(_digest(secret), (None, 0.0))
        return caller if self._clock() < deadline else None


class Access:
    """A ticket in a link is traded, once, for a key that one tab holds and sends as a header."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._tickets, self._keys = _Secrets(TICKET_SECONDS, clock), _Secrets(KEY_SECONDS, clock)
        # Browsers send a cookie to every port of a host, so it opens only the page's own fixed files.
        self.cookie = secrets.token_urlsafe(32)

    def issue_ticket(self, caller: Caller) -> str:
        return self._tickets.put(secrets.token_urlsafe(32), caller)

    def redeem(self, ticket: str) -> str | None:
        caller = self._tickets.take(ticket)
        return self._keys.put(secrets.token_urlsafe(32), caller) if caller else None

    def holder_of(self, key: str) -> Caller | None:
        if caller := self._keys.take(key):
            self._keys.put(key, caller)
        return caller

    def accepts_cookie(self, cookie: str) -> bool:
        return hmac.compare_digest(_digest(cookie), _digest(self.cookie))


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
