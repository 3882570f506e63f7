"""Each server's last known tools: in memory, in the store and its index, and replaced when they change."""

import asyncio
import contextlib
import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from runpyd.errors import RunpydError
from runpyd.tasks import Tasks
from runpyd.upstream.catalog.keys import digest, keys_of
from runpyd.upstream.catalog.learning import Shapes
from runpyd.upstream.catalog.storage import Storage
from runpyd.upstream.catalog.texts import INDEX_VERSION, indexed_text
from runpyd.upstream.spec import ServerEntry
from runpyd.upstream.tools import Toolset


class Indexed(NamedTuple):
    id: int
    # How many of the tools have each word.
    words: dict[str, int]


@dataclass(eq=False)
class Listing:
    """One version of one server's tools."""

    entry: ServerEntry
    tools: Toolset
    # Where it is in the index, or why it could not be stored.
    indexing: "asyncio.Task[Indexed | str]" = field(init=False)


class Listings:
    def __init__(self, storage: Storage, shapes: Shapes, tasks: Tasks) -> None:
        self._storage, self._shapes, self._tasks = storage, shapes, tasks
        self._known: dict[str, Listing] = {}
        self._loading: dict[str, asyncio.Task[None]] = {}
        # By name. It spares each call and search the hashing of every spec.
        self._last_keys: dict[str, tuple[ServerEntry, str]] = {}

    async def get(self, entry: ServerEntry) -> Listing | None:
        seen, key = self._last_keys.get(entry.name, (None, ""))
        if seen is not entry:
            key = keys_of(entry).listing
            self._last_keys[entry.name] = entry, key
        if key not in self._loading:
            self._loading[key] = self._tasks.spawn(self._load(entry))
        if not self._loading[key].done():
            await asyncio.wait([self._loading[key]])
        listing = self._known.get(key)
        if listing and listing.entry.description != entry.description:
            return self._replace(entry, listing.tools)
        return listing

    async def record(self, entry: ServerEntry, tools: Toolset) -> Listing:
        """Take in what a live connection lists. This is on the path of every call, and does not wait for the disk."""
        listing = await self.get(entry)
        if listing and listing.tools is tools:
            return listing
        if listing and list(listing.tools.listing.items()) == list(tools.listing.items()):
            listing.tools = tools
            return listing
        for old in listing.tools if listing else ():
            new = tools.find(old.name)
            if not new or (new.input_schema, new.output_schema) != (old.input_schema, old.output_schema):
                self._shapes.forget(entry, old)
        return self._replace(entry, tools)

    async def indexed(self, listing: Listing) -> Indexed | str:
        """Tries again if it could not be stored before."""
        if listing.indexing.done():
            if isinstance(indexed := listing.indexing.result(), Indexed):
                return indexed
            listing.indexing = self._tasks.spawn(self._index(listing, None, None))
        return await asyncio.shield(listing.indexing)

    async def _load(self, entry: ServerEntry) -> None:
        # A store that fails has logged why, and must not keep a tool from being called.
        with contextlib.suppress(RunpydError):
            await self._shapes.load(entry)
            if stored := await self._storage.load_listing(keys_of(entry).listing):
                tools = await asyncio.to_thread(lambda: Toolset(json.loads(stored["tools"])))
                self._replace(entry, tools, stored)

    def _replace(self, entry: ServerEntry, tools: Toolset, stored: dict[str, Any] | None = None) -> Listing:
        key = keys_of(entry).listing
        listing = Listing(entry, tools)
        listing.indexing = self._tasks.spawn(self._index(listing, self._known.get(key), stored))
        self._known[key] = listing
        return listing

    async def _index(
        self, listing: Listing, previous: Listing | None, stored: dict[str, Any] | None
    ) -> Indexed | str:
        keys, version = keys_of(listing.entry), digest(INDEX_VERSION, listing.entry.description)
        if stored and stored["digest"] == version:
            return Indexed(stored["id"], json.loads(stored["words"]))
        if previous:
            await asyncio.wait([previous.indexing])
        try:
            tools, words, texts = await asyncio.to_thread(_prepare, listing)
            number = await self._storage.save_listing(
                keys.listing, keys.server, version, tools, json.dumps(words), texts
            )
        except (RunpydError, RecursionError) as error:
            return f"could not be indexed: {error}"
        return Indexed(number, words)


def _prepare(listing: Listing) -> tuple[str, dict[str, int], list[list[str]]]:
    texts = [indexed_text(listing.entry, tool) for tool in listing.tools]
    words = Counter(word for text in texts for word in set(" ".join(text).split()) if word.isascii())
    return json.dumps(list(listing.tools.listing.values())), words, texts
