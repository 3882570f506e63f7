"""Looking at and deleting memories."""

import json
from typing import Any

from runpyd.errors import RunpydError
from runpyd.server.operations.call import Call


async def list_memories(call: Call) -> list[dict[str, Any]]:
    return [_decoded(record) for record in await call.parts.memory.summaries()]


async def get_memory(call: Call) -> dict[str, Any]:
    if not (record := await call.parts.memory.load(_key(call))):
        raise _missing(call)
    return _decoded(record)


async def export_memories(call: Call) -> None:
    for summary in await call.parts.memory.summaries():
        if record := await call.parts.memory.load(summary["key"]):
            await call.emit(_decoded(record))


async def delete_memory(call: Call) -> None:
    if not await call.parts.memory.delete(_key(call)):
        raise _missing(call)


def _key(call: Call) -> str:
    return str(call.params["key"]).encode(errors="replace").decode()


def _missing(call: Call) -> RunpydError:
    return RunpydError(f"There is no memory {_key(call)!r}. `runpyd memory` lists the keys.")


def _decoded(record: dict[str, Any]) -> dict[str, Any]:
    return {
        field: json.loads(value) if field in ("value", "metadata") else value
        for field, value in record.items()
        if field != "revision"
    }


OPERATIONS = {
    "memory.list": list_memories,
    "memory.get": get_memory,
    "memory.export": export_memories,
    "memory.delete": delete_memory,
}
