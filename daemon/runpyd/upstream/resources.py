"""The requests for resources and prompts, and the rules by which their results become values."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

import mcp

from runpyd.upstream.results import Part, unwrap


class Method(NamedTuple):
    # The key of the list in its result.
    key: str
    send: Callable[[mcp.Client, Mapping[str, Any]], Awaitable[Any]]


METHODS = {
    "resources/list": Method("resources", lambda client, params: client.list_resources(**params)),
    "resources/templates/list": Method(
        "resourceTemplates", lambda client, params: client.list_resource_templates(**params)
    ),
    "resources/read": Method("contents", lambda client, params: client.read_resource(**params)),
    "prompts/list": Method("prompts", lambda client, params: client.list_prompts(**params)),
    "prompts/get": Method("messages", lambda client, params: client.get_prompt(**params)),
}


def entries(method: str, result: Mapping[str, Any]) -> list[dict[str, Any]]:
    found = result.get(METHODS[method].key)
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def content_parts(result: Mapping[str, Any]) -> list[Part]:
    """Text stays text: reading a .json resource gives what reading the file would."""
    return [
        {"value": content["text"]} if "text" in content else _part({"type": "resource", "resource": content})
        for content in entries("resources/read", result)
    ]


def prompt_parts(result: Mapping[str, Any]) -> dict[str, Any]:
    messages = [
        {"role": message.get("role"), "content": [_part(message.get("content"))]}
        for message in entries("prompts/get", result)
    ]
    return {"description": result.get("description"), "messages": messages}


def _part(block: Any) -> Part:
    match block:
        case {"type": "text", "text": text}:
            return {"value": text}
    return unwrap({"content": [block]})[0]
