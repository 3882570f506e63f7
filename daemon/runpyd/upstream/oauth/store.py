"""Where the SDK keeps tokens: one private file for each sign-in."""

import hashlib
import re
from pathlib import Path

from mcp.client.oauth import InMemoryOAuthStore, StoreKey

from runpyd.redaction import OnSecrets
from runpyd.state import write_atomically

_SECRET_FIELD = re.compile(r'"\w*(?:token|secret)":\s*"([^"]+)"')


class TokenStore:
    """The SDK's own file store would open a database for every request to every remote server."""

    def __init__(self, folder: Path, on_secrets: OnSecrets) -> None:
        self._folder, self._on_secrets = folder, on_secrets
        self._logins_under_way = InMemoryOAuthStore()

    async def get(self, key: StoreKey, /) -> str | None:
        if key.kind != "tokens":
            return await self._logins_under_way.get(key)
        return self._noted(self._read(key))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        if key.kind != "tokens":
            return await self._logins_under_way.compare_and_set(key, expected, value, ttl)
        # Atomic, because only the daemon writes here and nothing below awaits.
        if self._read(key) != expected:
            return False
        if value is None:
            self._path(key).unlink()
        else:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            write_atomically(self._path(key), value.encode())
            self._noted(value)
        return True

    def _noted(self, record: str | None) -> str | None:
        self._on_secrets(_SECRET_FIELD.findall(record or ""))
        return record

    def _read(self, key: StoreKey) -> str | None:
        try:
            return self._path(key).read_bytes().decode(errors="replace")
        except FileNotFoundError:
            return None

    def _path(self, key: StoreKey) -> Path:
        return self._folder / f"{hashlib.sha256(str(key).encode()).hexdigest()[:32]}.json"
