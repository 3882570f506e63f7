"""Tool docs, in as many characters as their purpose is worth."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from runpyd.upstream.catalog.schemas import Schema
from runpyd.upstream.catalog.signatures import signature
from runpyd.upstream.catalog.source import Source
from runpyd.upstream.catalog.words import shortened
from runpyd.upstream.tools import Tool

Doc = dict[str, Any]

# What printing a search's hits may take, per hit. A few hits get the room of five.
HIT_CHARACTERS = 400


class Room(NamedTuple):
    signature: int
    # None keeps the description as the server wrote it.
    description: int | None


FULL = Room(6000, None)
SUMMARY = Room(1200, None)
_HIT_ROOMS = (Room(900, 300), Room(500, 160), Room(320, 110), Room(200, 80), Room(120, 60), Room(0, 40))


class Subject(NamedTuple):
    source: Source
    tool: Tool
    result: Schema | None

    def signature(self, room: int) -> str:
        return signature(
            f"mcp_{self.source.alias}.{self.tool.alias}", self.tool.input_schema, self.result, room
        )

    def doc(self, room: Room) -> Doc:
        source, tool = self.source, self.tool
        doc: Doc = {
            "server": source.entry.name,
            "serverAlias": source.alias,
            "tool": tool.name,
            "toolAlias": tool.alias,
            "description": shortened(tool.description, room.description)
            if room.description
            else tool.description,
            "signature": self.signature(room.signature),
        }
        return doc | {"inputSchema": tool.input_schema, "outputSchema": self.result} if room is FULL else doc


def hit_docs(hits: Sequence[Subject]) -> list[Doc]:
    """Shortens them until they fit, from the last to the first: the best hit stays two steps fuller."""
    docs = [hit.doc(_HIT_ROOMS[0]) for hit in hits]
    excess = len(repr(docs)) - HIT_CHARACTERS * max(len(hits), 5)
    for step in range(1, len(_HIT_ROOMS)):
        for index in reversed(range(len(hits))):
            if excess <= 0:
                return docs
            if level := step if index else max(step - 2, 0):
                shorter = hits[index].doc(_HIT_ROOMS[level])
                excess -= len(repr(docs[index])) - len(repr(shorter))
                docs[index] = shorter
    return docs
