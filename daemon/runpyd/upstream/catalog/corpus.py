"""The listings that one caller searches, taken together. What every query needs of them is worked out once."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from runpyd.upstream.catalog.listings import Indexed, Listing
from runpyd.upstream.catalog.source import Source
from runpyd.upstream.catalog.words import squashed
from runpyd.upstream.tools import Tool

# The listing's id, and the tool's position in it.
Place = tuple[int, int]


class Searched(NamedTuple):
    source: Source
    listing: Listing
    indexed: Indexed


class Corpus:
    """Building it takes a while, so do that off the event loop."""

    def __init__(self, servers: Sequence[Searched]) -> None:
        self.tools: dict[Place, Tool] = {}
        self.vocabulary: Counter[str] = Counter()
        # Each tool's vector, in the order of `tools`, once all have one.
        self.vectors: bytes | None = None
        self._by_name: dict[str, list[Place]] = {}
        for source, listing, indexed in servers:
            self.vocabulary.update(indexed.words)
            prefixes = "", squashed(source.entry.name), squashed(f"mcp_{source.alias}")
            for position, tool in enumerate(listing.tools):
                place = indexed.id, position
                self.tools[place] = tool
                names = squashed(tool.name), squashed(tool.alias)
                for spelling in {prefix + name for prefix in prefixes for name in names}:
                    self._by_name.setdefault(spelling, []).append(place)

    def named(self, text: str) -> list[Place]:
        """The tools that this names, alone or after their server: `gitLog`, `git/git_log`, `mcp_git.git_log`."""
        return self._by_name.get(letters, []) if (letters := squashed(text)) else []
