"""Ranks tools for a query: exact names first, then by BM25, or by meaning with BM25 as a nudge."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from runpyd.upstream.catalog.corpus import Corpus, Place, Searched
from runpyd.upstream.catalog.query import read_query
from runpyd.upstream.catalog.source import Source
from runpyd.upstream.catalog.storage import Storage
from runpyd.upstream.catalog.vectors import Vectors
from runpyd.upstream.tools import Tool

_RELATED_WEIGHT = 0.4
# The best match by words gains this much cosine.
_WORDS_WEIGHT = 0.1
# Below this a tool that shares no word with the query is unrelated to it.
_LEAST_COSINE = 0.2
# It outweighs any score.
_NAMED = 1e6
_CORPORA_KEPT = 8

Scores = dict[Place, float]


class Hit(NamedTuple):
    source: Source
    tool: Tool


class Ranker:
    def __init__(self, storage: Storage, vectors: Vectors) -> None:
        self._storage, self._vectors = storage, vectors
        self._corpora: dict[tuple[int, ...], Corpus] = {}

    async def best(self, servers: Sequence[Searched], text: str, limit: int) -> list[Hit]:
        if not (servers and (text := text.strip()) and limit):
            return []
        sources = {server.indexed.id: server.source for server in servers}
        ids = tuple(sources)
        corpus = await self._corpus(ids, servers)
        encoder = await self._vectors.encoder()
        if encoder and corpus.vectors is None:
            corpus.vectors = await self._vectors.of(encoder, [server.listing for server in servers])
        is_word = encoder.knows if encoder else lambda _: False
        query = await read_query(text, corpus.vocabulary, self._storage, is_word)
        # Beside meaning, words are only a nudge, and stand-ins need no holding down.
        matching_related = (
            self._storage.match([term for terms in query.related.values() for term in terms], ids)
            if encoder and corpus.vectors
            else self._storage.match_related(query.related, ids)
        )
        own, related = await asyncio.gather(self._storage.match(query.terms, ids), matching_related)

        def rank() -> list[Hit]:
            scores = {(listing, position): score for listing, position, score in own}
            for listing, position, score in related:
                scores[listing, position] = scores.get((listing, position), 0) + _RELATED_WEIGHT * score
            if encoder and corpus.vectors:
                scores = _fused(scores, corpus, encoder.similarities(query.text, corpus.vectors))
            for place in corpus.named(text):
                name = corpus.tools[place].name
                scores[place] = scores.get(place, 0) + _NAMED * (1 + text.endswith(name) + (text == name))
            hits = []
            for place in sorted(scores, key=scores.__getitem__, reverse=True):
                hit = Hit(sources[place[0]], corpus.tools[place])
                if hit.source.shows(hit.tool):
                    hits.append(hit)
                if len(hits) == limit:
                    break
            return hits

        return await asyncio.to_thread(rank)

    async def _corpus(self, ids: tuple[int, ...], servers: Sequence[Searched]) -> Corpus:
        corpus = self._corpora.pop(ids, None) or await asyncio.to_thread(Corpus, servers)
        self._corpora[ids] = corpus
        if len(self._corpora) > _CORPORA_KEPT:
            del self._corpora[next(iter(self._corpora))]
        return corpus


def _fused(by_words: Scores, corpus: Corpus, cosines: Sequence[float]) -> Scores:
    scale = _WORDS_WEIGHT / (max(by_words.values(), default=0) or 1)
    return {
        place: cosine + scale * by_words.get(place, 0)
        for place, cosine in zip(corpus.tools, cosines, strict=True)
        if cosine >= _LEAST_COSINE or place in by_words
    }
