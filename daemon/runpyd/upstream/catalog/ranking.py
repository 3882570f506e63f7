"""Ranks tools for a query: exact names first, then by BM25, or by meaning with BM25 as a nudge."""

import asyncio
import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from runpyd.upstream.catalog.listings import Indexed, Listing
from runpyd.upstream.catalog.query import read_query
from runpyd.upstream.catalog.source import Source
from runpyd.upstream.catalog.storage import Storage
from runpyd.upstream.catalog.vectors import Vectors
from runpyd.upstream.catalog.words import squashed
from runpyd.upstream.tools import Tool

_RELATED_WEIGHT = 0.4
# The best match by words gains this much cosine.
_WORDS_WEIGHT = 0.1
# Below this a tool that shares no word with the query is unrelated to it.
_LEAST_COSINE = 0.2
# These outweigh any score.
_SAME_LETTERS, _SAME_NAME = 1e6, 2e6

# By the listing's id, and the tool's position in it.
Scores = dict[tuple[int, int], float]


class Searched(NamedTuple):
    source: Source
    listing: Listing
    indexed: Indexed


class Hit(NamedTuple):
    source: Source
    tool: Tool


class Ranker:
    def __init__(self, storage: Storage, vectors: Vectors) -> None:
        self._storage, self._vectors = storage, vectors
        self._vocabularies: dict[tuple[int, ...], Counter[str]] = {}

    async def best(self, servers: Sequence[Searched], text: str, limit: int) -> list[Hit]:
        if not (servers and text.strip() and limit):
            return []
        ids = [server.indexed.id for server in servers]
        embedded = await self._vectors.ready([server.listing for server in servers])
        is_word = embedded[0].knows if embedded else lambda _: False
        query = await read_query(text, await self._vocabulary(servers), self._storage, is_word)
        own = await self._storage.match(query.terms, ids)
        related = await self._storage.match(query.related, ids)

        def rank() -> list[Hit]:
            scores = {(listing, position): score for listing, position, score in own}
            for listing, position, score in related:
                scores[listing, position] = scores.get((listing, position), 0) + _RELATED_WEIGHT * score
            if embedded:
                encoder, tables = embedded
                scores = _fused(scores, servers, encoder.similarities(query.text, tables))
            for place, bonus in _named(servers, text):
                scores[place] = scores.get(place, 0) + bonus
            return _visible(servers, scores, limit)

        return await asyncio.to_thread(rank)

    async def _vocabulary(self, servers: Sequence[Searched]) -> Counter[str]:
        def count() -> Counter[str]:
            words: Counter[str] = Counter()
            for server in servers:
                words.update(server.indexed.words)
            return words

        key = tuple(server.indexed.id for server in servers)
        if (words := self._vocabularies.get(key)) is None:
            words = await asyncio.to_thread(count)
            self._vocabularies = dict([*self._vocabularies.items()][-7:]) | {key: words}
        return words


def _fused(by_words: Scores, servers: Sequence[Searched], cosines: Sequence[float]) -> Scores:
    scale = _WORDS_WEIGHT / (max(by_words.values(), default=0) or 1)
    places = (
        (indexed.id, position)
        for _, listing, indexed in servers
        for position in range(len(listing.by_position))
    )
    return {
        place: cosine + scale * by_words.get(place, 0)
        for place, cosine in zip(places, cosines, strict=True)
        if cosine >= _LEAST_COSINE or place in by_words
    }


def _named(servers: Sequence[Searched], text: str) -> Iterator[tuple[tuple[int, int], float]]:
    """The tools that the query names, alone or after their server: `git_log`, `git/git_log`, `mcp_git.git_log`."""
    wanted, text = squashed(text), text.strip()
    for source, listing, indexed in servers:
        prefixes = _prefixes(source.entry.name, source.alias)
        for name in (
            {wanted, *map(wanted.removeprefix, prefixes)} if wanted.startswith(prefixes) else (wanted,)
        ):
            for position in listing.positions_by_name.get(name, ()):
                tool = listing.by_position[position]
                exact = text == tool.name or (name != wanted and text.endswith(tool.name))
                yield (indexed.id, position), _SAME_NAME * (1 + (name == wanted)) if exact else _SAME_LETTERS


@functools.lru_cache(maxsize=4096)
def _prefixes(name: str, alias: str) -> tuple[str, ...]:
    return squashed(name), squashed(alias), squashed(f"mcp_{alias}")


def _visible(servers: Sequence[Searched], scores: Scores, limit: int) -> list[Hit]:
    by_id = {server.indexed.id: server for server in servers}
    hits = []
    for listing, position in sorted(scores, key=scores.__getitem__, reverse=True):
        server = by_id[listing]
        if server.source.shows(tool := server.listing.by_position[position]):
            hits.append(Hit(server.source, tool))
            if len(hits) == limit:
                break
    return hits
