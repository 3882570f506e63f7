"""Skills as one more listing, so that a search ranks them and the servers' tools on one scale."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, cast

from runpyd.upstream.catalog.docs import Doc, Room, Subject
from runpyd.upstream.catalog.listings import Listing, Listings
from runpyd.upstream.catalog.schemas import Schema
from runpyd.upstream.catalog.source import Source
from runpyd.upstream.catalog.words import shortened
from runpyd.upstream.spec import ServerEntry, StdioSpec
from runpyd.upstream.tools import Tool, Toolset

_LEAST_SIGNATURE = 120
_STRINGS = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")


class SkillReader(Protocol):
    @property
    def digests(self) -> Mapping[str, str]: ...

    async def summaries(self) -> list[dict[str, Any]]: ...

    async def load(self, name: str) -> dict[str, Any] | None: ...


class _Skills:
    """All that ranking and docs read of a source. There is no connection, and nothing is started."""

    alias = "skills"
    # The spec only keys the listing: no server has an empty executable.
    entry = ServerEntry("skills", transport="", source="", spec=StdioSpec("", (), Path("/")))

    def shows(self, tool: Tool) -> bool:
        return True


SKILLS = cast(Source, _Skills())


class SkillSubject(Subject):
    def signature(self, room: int) -> str:
        return shortened(self.tool.annotations["signature"], max(room, _LEAST_SIGNATURE))

    def doc(self, room: Room) -> Doc:
        return super().doc(room) | {"toolAlias": self.tool.name, "skill": True}


class SkillListing:
    def __init__(self, skills: SkillReader, listings: Listings) -> None:
        self._skills, self._listings = skills, listings
        self._read: tuple[Mapping[str, str], Toolset] | None = None

    async def current(self) -> Listing | None:
        """None while there are no skills."""
        if not (digests := self._skills.digests):
            return None
        if not self._read or self._read[0] is not digests:
            self._read = digests, Toolset(map(_as_tool, await self._skills.summaries()))
        return await self._listings.record(SKILLS.entry, self._read[1])


def _as_tool(summary: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "name": summary["name"],
        "description": summary["description"],
        "inputSchema": _input_schema(summary["signature"]),
        "annotations": {"signature": summary["signature"]},
    }


def _input_schema(signature: str) -> Schema:
    """The names of the arguments, read as text: the host parses nothing that a sandbox wrote."""
    outermost, depth = [], 0
    for char in _STRINGS.sub("", signature).partition("(")[2]:
        depth += (char in "([{") - (char in ")]}")
        if depth < 0:
            break
        if not depth:
            outermost.append(char)
    arguments = {
        name[1]: "=" not in each
        for each in "".join(outermost).split(",")
        if (name := re.match(r" *(\w+)", each))
    }
    return {
        "type": "object",
        "properties": {name: {} for name in arguments},
        "required": [name for name, required in arguments.items() if required],
    }
