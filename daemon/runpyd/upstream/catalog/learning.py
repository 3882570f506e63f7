"""What each tool returns: as it declares, or else as learned from its results."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from runpyd.upstream.catalog.declared import either, is_vague, unwrapped_schema, with_media
from runpyd.upstream.catalog.keys import keys_of
from runpyd.upstream.catalog.schemas import Schema
from runpyd.upstream.catalog.shapes import Shape, as_schema, merge, shape_of
from runpyd.upstream.catalog.storage import Storage
from runpyd.upstream.spec import ServerEntry
from runpyd.upstream.tools import Tool

# A shape stops growing here, whatever a server goes on to send.
_LARGEST_SHAPE = 64_000


class Shapes:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._learned: dict[tuple[str, str], Shape] = {}
        # By tool: the schema that was looked at, and whether it leaves nothing to learn.
        self._verdicts: dict[tuple[str, str], tuple[Schema, bool]] = {}

    async def load(self, entry: ServerEntry) -> None:
        server = keys_of(entry).server
        for tool, shape in (await self._storage.load_shapes(server)).items():
            self._learned.setdefault((server, tool), shape)

    def learn(
        self,
        entry: ServerEntry,
        tool: Tool,
        arguments: Mapping[str, Any],
        parts: Sequence[Mapping[str, Any]],
        structured: bool,
    ) -> None:
        key = keys_of(entry).server, tool.name
        if structured and len(parts) == 1 and self._is_declared(key, tool):
            return
        known = self._learned.get(key, {})
        merged = merge(known, shape_of(parts, arguments))
        if merged != known and len(text := json.dumps(merged)) <= _LARGEST_SHAPE:
            self._learned[key] = merged
            self._storage.save_shape(*key, text)

    def forget(self, entry: ServerEntry, tool: Tool) -> None:
        key = keys_of(entry).server, tool.name
        self._verdicts.pop(key, None)
        if self._learned.pop(key, None):
            self._storage.save_shape(*key, None)

    def result_schema(self, entry: ServerEntry, tool: Tool) -> Schema | None:
        key = keys_of(entry).server, tool.name
        declared = unwrapped_schema(tool.output_schema) if tool.output_schema else None
        if not (learned := self._learned.get(key)):
            return with_media(declared) if declared else None
        if not (declared and self._is_declared(key, tool)):
            return as_schema(learned)
        # Some results were not as declared, as when images come with the structure.
        return either(as_schema(learned), declared)

    def _is_declared(self, key: tuple[str, str], tool: Tool) -> bool:
        if not tool.output_schema:
            return False
        verdict = self._verdicts.get(key)
        if not verdict or verdict[0] is not tool.output_schema:
            verdict = self._verdicts[key] = (
                tool.output_schema,
                not is_vague(unwrapped_schema(tool.output_schema)),
            )
        return verdict[1]
