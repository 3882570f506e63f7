"""What the client gives back."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Output:
    """Text that the code has just printed, or a `note` from runpyd, such as that a call awaits approval."""

    stream: Literal["stdout", "stderr", "note"]
    text: str


@dataclass(frozen=True)
class Image:
    data: bytes = field(repr=False)
    mime_type: str


@dataclass(frozen=True, kw_only=True)
class Result:
    """How a run ended. Its texts are cut to RUNPYD_MAX_OUTPUT characters, as a model would get them."""

    status: Literal["success", "error", "timeout", "validation_error", "running"]
    stdout: str = ""
    stderr: str = ""
    error: str | None = None
    notices: tuple[str, ...] = ()
    images: tuple[Image, ...] = ()
    duration_ms: float = 0
    tool_call_count: int = 0

    @property
    def success(self) -> bool:
        return self.status == "success"

    @property
    def output(self) -> str:
        """stdout, which ends with the value of a final expression, and then stderr."""
        unfinished_line = self.stdout and self.stderr and not self.stdout.endswith("\n")
        return self.stdout + ("\n" if unfinished_line else "") + self.stderr


@dataclass(frozen=True, kw_only=True)
class Tool:
    """A tool or a skill. `name` is what `call_mcp_tool` or `run_skill` takes."""

    name: str
    server: str
    tool: str
    description: str
    signature: str
    skill: bool = False
    input_schema: Mapping[str, Any] | None = None
    output_schema: Mapping[str, Any] | None = None


class Hits(list[Tool]):
    """The best first. `notices` name the servers that could not be searched."""

    notices: tuple[str, ...] = ()


def read_result(answer: Mapping[str, Any]) -> Result:
    return Result(
        status=answer["status"],
        stdout=answer["stdout"],
        stderr=answer["stderr"],
        error=answer["error"],
        notices=tuple(answer["notices"]),
        images=tuple(Image(base64.b64decode(each["base64"]), each["mime_type"]) for each in answer["images"]),
        duration_ms=answer["duration_ms"],
        tool_call_count=answer["tool_calls"],
    )


def read_hits(answer: Mapping[str, Any]) -> Hits:
    hits = Hits(
        Tool(
            **{key: doc[key] for key in ("name", "server", "tool", "description", "signature")},
            skill=doc.get("skill", False),
            input_schema=doc.get("inputSchema"),
            output_schema=doc.get("outputSchema"),
        )
        for doc in answer["tools"]
    )
    hits.notices = tuple(answer.get("notices", ()))
    return hits
