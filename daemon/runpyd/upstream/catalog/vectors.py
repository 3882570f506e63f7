"""The tools' embeddings: computed off the event loop, one listing at a time, and kept in the store."""

import asyncio
import contextlib
import logging
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

from runpyd.errors import RunpydError
from runpyd.settings import Settings
from runpyd.tasks import Tasks
from runpyd.upstream.catalog.keys import digest
from runpyd.upstream.catalog.listings import Listing
from runpyd.upstream.catalog.model import Obstacle, model_folder, obstacle
from runpyd.upstream.catalog.storage import Storage
from runpyd.upstream.catalog.texts import embedded_texts

if TYPE_CHECKING:
    from runpyd.upstream.catalog.encoder import Encoder

log = logging.getLogger(__name__)

# Small, so that a daemon that is stopped neither waits long nor loses much.
_BATCH = 8
_WAIT_SECONDS = 3


class Vectors:
    def __init__(self, settings: Settings, storage: Storage, tasks: Tasks) -> None:
        self._settings, self._storage, self._tasks = settings, storage, tasks
        self._loading: asyncio.Task[Encoder | Obstacle] | None = None
        self._tables: weakref.WeakKeyDictionary[Listing, asyncio.Task[bytes]] = weakref.WeakKeyDictionary()
        self._computing = asyncio.Lock()

    def obstacle(self) -> Obstacle | None:
        if self._loading and self._loading.done():
            loaded = self._loading.result()
            return loaded if isinstance(loaded, Obstacle) else None
        return obstacle(self._settings)

    def unfinished(self) -> int:
        """How many tools are waiting for their vectors."""
        return sum(len(listing.tools.listing) for listing, task in self._tables.items() if not task.done())

    async def encoder(self) -> "Encoder | None":
        """The model, which is loaded on first use."""
        if self.obstacle():
            return None
        self._loading = self._loading or self._tasks.spawn(asyncio.to_thread(self._load))
        loaded = await asyncio.shield(self._loading)
        return None if isinstance(loaded, Obstacle) else loaded

    async def of(self, encoder: "Encoder", listings: Sequence[Listing]) -> bytes | None:
        """Their tools' vectors, if all are ready. Only the search that sets work going waits for it, and briefly."""
        is_new = any(listing not in self._tables for listing in listings)
        tables = [self._table(encoder, listing) for listing in listings]
        if is_new:
            await asyncio.wait(tables, timeout=_WAIT_SECONDS)
        return b"".join(table.result() for table in tables) if all(table.done() for table in tables) else None

    async def finish(self, listing: Listing) -> None:
        if self.obstacle():
            self._loading = None  # The files may have been mended.
        if encoder := await self.encoder():
            await asyncio.shield(self._table(encoder, listing))

    def _table(self, encoder: "Encoder", listing: Listing) -> "asyncio.Task[bytes]":
        if listing not in self._tables:
            self._tables[listing] = self._tasks.spawn(self._compute(encoder, listing))
        return self._tables[listing]

    def _load(self) -> "Encoder | Obstacle":
        folder = model_folder(self._settings)
        try:
            from runpyd.upstream.catalog.encoder import Encoder

            return Encoder(folder)
        except Exception as error:  # The native libraries raise classes of their own.
            log.warning("The embedding model in %s could not be loaded: %s", folder, error)
            return Obstacle(
                f"The model in {folder} could not be loaded: {error!s:.300}",
                "Replace or delete that folder, and run `runpyd servers refresh`.",
            )

    async def _compute(self, encoder: "Encoder", listing: Listing) -> bytes:
        def texts_by_digest() -> list[tuple[str, dict[str, float]]]:
            texts = [embedded_texts(listing.entry, tool) for tool in listing.tools]
            return [(digest(encoder.identity, text), text) for text in texts]

        def encode(batch: list[tuple[str, dict[str, float]]]) -> dict[str, bytes]:
            return {key: encoder.encode(text) for key, text in batch}

        async with self._computing:
            texts = await asyncio.to_thread(texts_by_digest)
            vectors: dict[str, bytes] = {}
            # Without the store, which has logged why, they last as long as the daemon.
            with contextlib.suppress(RunpydError):
                vectors = await self._storage.load_vectors([key for key, _ in texts])
            missing = [each for each in texts if each[0] not in vectors]
            for start in range(0, len(missing), _BATCH):
                computed = await asyncio.to_thread(encode, missing[start : start + _BATCH])
                vectors |= computed
                with contextlib.suppress(RunpydError):
                    await self._storage.save_vectors(computed)
        return b"".join(vectors[key] for key, _ in texts)
