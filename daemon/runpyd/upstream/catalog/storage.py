"""What the catalog needs from the store, which this package may not import. Failures are RunpydErrors."""

from collections.abc import Awaitable, Mapping, Sequence
from typing import Any, Protocol


class Storage(Protocol):
    async def load_listing(self, key: str) -> dict[str, Any] | None: ...

    async def save_listing(
        self, key: str, server: str, digest: str, tools: str, words: str, texts: Sequence[Sequence[str]]
    ) -> int: ...

    async def match(self, terms: Sequence[str], listings: Sequence[int]) -> list[tuple[int, int, float]]: ...

    async def match_related(
        self, related: Mapping[str, Sequence[str]], listings: Sequence[int]
    ) -> list[tuple[int, int, float]]: ...

    async def absent(self, words: Sequence[str]) -> list[str]: ...

    async def load_vectors(self, digests: Sequence[str]) -> dict[str, bytes]: ...

    async def save_vectors(self, vectors: Mapping[str, bytes]) -> None: ...

    async def load_shapes(self, server: str) -> dict[str, Any]: ...

    def save_shape(self, server: str, tool: str, shape: str | None) -> Awaitable[object]:
        """Happens whether or not it is awaited."""
