"""A search query as terms for the index: its own words, and words that it may have meant."""

import asyncio
import itertools
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from runpyd.upstream.catalog.storage import Storage
from runpyd.upstream.catalog.synonyms import synonyms
from runpyd.upstream.catalog.typos import corrected
from runpyd.upstream.catalog.words import STOP_WORDS, is_unspaced, words_of

_MOST_WORDS = 64
_MOST_RELATED = 48
_MOST_CORRECTIONS = 8
_SHORTEST_PREFIX = 4


class Query(NamedTuple):
    # With its typos corrected.
    text: str
    terms: list[str]
    # By word: the terms that may stand in for it.
    related: dict[str, list[str]]


async def read_query(
    text: str, vocabulary: Mapping[str, int], storage: Storage, is_word: Callable[[str], bool]
) -> Query:
    """`is_word` tells a word that is merely absent from the catalog from a typo, where a model can."""
    every = words_of(text)
    words = list(dict.fromkeys(word for word in every if word not in STOP_WORDS))[:_MOST_WORDS]
    unknown = [word for word in words if word.isascii() and word not in vocabulary]
    absent = await storage.absent(unknown) if unknown else []
    suspects = [word for word in absent if not (synonyms(word) or is_word(word))][:_MOST_CORRECTIONS]
    meant: dict[str, list[str]] = {}
    if suspects:
        meant = await asyncio.to_thread(lambda: {word: corrected(word, vocabulary) for word in suspects})
    words = [each for word in words for each in meant.get(word) or [word]]
    joined = [one + other for one, other in itertools.pairwise(every) if one + other in vocabulary]
    # The last character of unspaced text is in the pair before it. One that stands alone begins pairs.
    paired = {word[1] for word in words if len(word) == 2 and is_unspaced(word)}
    terms = [word + "*" * (len(word) == 1 and is_unspaced(word)) for word in words if word not in paired]
    stands_for = {f"{word}*": word for word in absent if len(word) >= _SHORTEST_PREFIX}
    for word in words:
        stands_for |= {other: word for other in synonyms(word) if not (other in words or other in stands_for)}
    related: dict[str, list[str]] = {}
    for other, word in itertools.islice(stands_for.items(), _MOST_RELATED):
        related.setdefault(word, []).append(other)
    return Query(
        re.sub(r"[A-Za-z]+", lambda word: " ".join(meant.get(word[0].lower()) or [word[0]]), text),
        list(dict.fromkeys(terms + joined))[:_MOST_WORDS],
        related,
    )
