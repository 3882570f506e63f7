"""Running code for `runpyd exec`, with all of its output streamed as events."""

import base64
import contextlib
import dataclasses
from typing import Any

from runpyd.errors import RunpydError
from runpyd.server import tool
from runpyd.server.operations.call import Call
from runpyd.sessions.run import RunResult, Watcher


class _Streamer(Watcher):
    def __init__(self, call: Call) -> None:
        self._call = call

    async def output(self, stream: str, data: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # The client left, which cancels the run.
            await self._call.emit({"stream": stream, "base64": base64.b64encode(data).decode()})

    def note(self, line: str) -> None:
        self._call.post({"note": line})


async def execute(call: Call) -> dict[str, Any]:
    parts, caller = call.parts, call.caller
    try:
        request = tool.read_arguments(call.params["arguments"], caller, parts.settings)
    except RunpydError as error:
        return vars(RunResult("validation_error", error=str(error)))
    request = dataclasses.replace(request, file=call.params.get("file"))
    try:
        return vars(await parts.sessions.run(request, caller, _Streamer(call)))
    finally:
        parts.sessions.end_soon(caller)


OPERATIONS = {"exec": execute}
