"""How a tool is declared: a typed function, whose signature gives the schemas and whose docstring describes it."""

import asyncio
import base64
import inspect
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from runpyd.caller import Caller
from runpyd.errors import RunpydError
from runpyd.sandbox.packages.manager import Packages
from runpyd.sandbox.pool import Pool
from runpyd.settings import Settings
from runpyd.toolbox.paths import ProjectFolder
from runpyd.upstream.catalog.signatures import PYTHON_TYPE
from runpyd.upstream.config import Discovery

Function = Callable[..., Any]

# With one thread, writes keep their order and no append is lost. Neither holds up the daemon's other threads.
_WRITER = ThreadPoolExecutor(1, "project-writer")
_READERS = ThreadPoolExecutor(2, "project-reader")


@dataclass(frozen=True)
class Context:
    """The first argument of every tool."""

    project: ProjectFolder
    caller: Caller
    settings: Settings
    discovery: Discovery
    packages: Packages
    pool: Pool


@dataclass(frozen=True)
class Bytes:
    """An argument that the code gave as bytes."""

    __pydantic_config__ = ConfigDict(json_schema_extra={PYTHON_TYPE: "bytes"})

    base64: str


@dataclass(frozen=True)
class Blob:
    """A result that the code gets as an `Image` or a `Media`."""

    __pydantic_config__ = ConfigDict(json_schema_extra={PYTHON_TYPE: "Media"})

    data: bytes
    mime_type: str
    uri: str


@dataclass(frozen=True)
class BuiltInTool:
    """`function` and `check` run on a thread unless they are async. They refuse by raising RunpydError."""

    # Takes a Context, then the tool's arguments. It returns JSON values, dataclasses of them, or a Blob.
    function: Function
    writes: bool
    # Takes the same arguments and changes nothing. It runs before anybody is asked for approval, and may return
    # arguments that say more exactly what the call is for.
    check: Function | None = None
    # Gives, from the arguments, the path whose content the result or an error can show.
    reads: Callable[[Mapping[str, Any]], str | None] = lambda arguments: None

    @property
    def name(self) -> str:
        return self.function.__name__

    def definition(self) -> dict[str, Any]:
        """Its entry in an MCP listing."""
        result = self._result.json_schema(mode="serialization", schema_generator=_Untitled)
        shared = {"$defs": result.pop("$defs")} if "$defs" in result else {}
        return {
            "name": self.name,
            "description": inspect.getdoc(self.function),
            "inputSchema": self._arguments.model_json_schema(schema_generator=_Untitled),
            "outputSchema": {"type": "object", "properties": {"result": result}, "required": ["result"]}
            | shared,
            "annotations": {"readOnlyHint": not self.writes},
        }

    async def vet(self, context: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        parsed = self._parse(arguments)
        exact = await _invoke(self.check, context, parsed, _WRITER) if self.check else None
        return arguments | (exact or {})

    async def call(self, context: Context, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The MCP result."""
        result = await _invoke(
            self.function, context, self._parse(arguments), _WRITER if self.writes else _READERS
        )
        if isinstance(result, Blob):
            blob = await asyncio.wrap_future(_READERS.submit(_as_base64, result.data))
            resource = {"uri": result.uri, "mimeType": result.mime_type, "blob": blob}
            return {"content": [{"type": "resource", "resource": resource}]}
        return {"content": [], "structuredContent": {"result": self._result.dump_python(result)}}

    def _parse(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return dict(self._arguments.model_validate(arguments))
        except ValidationError as error:
            first = error.errors()[0]
            raise RunpydError(f"`{first['loc'][0] if first['loc'] else '?'}`: {first['msg']}.") from None

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        hints = get_type_hints(self.function, include_extras=True)
        fields: dict[str, Any] = {
            each.name: (hints[each.name], ... if each.default is each.empty else each.default)
            for each in list(inspect.signature(self.function).parameters.values())[1:]
        }
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)

    @cached_property
    def _result(self) -> TypeAdapter[Any]:
        return TypeAdapter(get_type_hints(self.function)["return"])


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: core_schema.CoreSchema | Any) -> bool:
        return False


def _as_base64(data: bytes) -> str:
    """In pieces, since one call would hold the GIL throughout."""
    step = 3 * 2**18
    return "".join(base64.b64encode(data[at : at + step]).decode() for at in range(0, len(data), step))


async def _invoke(
    function: Function, context: Context, arguments: Mapping[str, Any], threads: Executor
) -> Any:
    if inspect.iscoroutinefunction(function):
        return await function(context, **arguments)
    return await asyncio.wrap_future(threads.submit(function, context, **arguments))
