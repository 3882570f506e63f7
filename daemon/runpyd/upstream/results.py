"""The rules by which a server's result becomes the value that the code gets."""

import json
from collections.abc import Mapping
from typing import Any

Part = dict[str, Any]


def unwrap(envelope: Mapping[str, Any]) -> list[Part]:
    """Each part is `{value}` or `{base64, mime_type, uri}`. No parts is None, and several are a list."""
    blocks = _blocks(envelope)
    structured = envelope.get("structuredContent")
    if structured is None:
        return [_part(block) for block in blocks]
    # Text blocks repeat the structure. Anything else would be lost without its block.
    return [{"value": _unbox(structured)}, *(_part(block) for block in blocks if _text(block) is None)]


def error_text(envelope: Mapping[str, Any]) -> str:
    texts = [text for block in _blocks(envelope) if (text := _text(block))]
    structured = envelope.get("structuredContent")
    return "\n".join(texts) or (
        json.dumps(structured) if structured else "the tool failed, and gave no reason"
    )


def _blocks(envelope: Mapping[str, Any]) -> list[Any]:
    content = envelope.get("content")
    return content if isinstance(content, list) else [] if content is None else [content]


def _unbox(structured: Any) -> Any:
    if isinstance(structured, dict) and len(structured) == 1:
        if "result" in structured:
            return structured["result"]
        if isinstance(structured.get("content"), str):
            return structured["content"]
    return structured


def _text(block: Any) -> str | None:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
    return None


def _part(block: Any) -> Part:
    if (text := _text(block)) is not None:
        return {"value": _parsed(text)}
    match block:
        case {"type": "image" | "audio" as kind, "data": str(data)}:
            return {"base64": data, "mime_type": str(block.get("mimeType") or f"{kind}/unknown")}
        case {"type": "resource", "resource": {"blob": str(data)} as resource}:
            mime_type = str(resource.get("mimeType") or "application/octet-stream")
            return {"base64": data, "mime_type": mime_type, "uri": resource.get("uri")}
        case {"type": "resource", "resource": dict(resource)}:
            return {"value": resource}
    return {"value": block}


def _parsed(text: str) -> Any:
    if text[:64].lstrip().startswith(("{", "[")) or text[:64].isspace():
        try:
            value = json.loads(text, parse_constant=_not_json)
        except (ValueError, RecursionError):
            return text
        return value if isinstance(value, dict | list) else text
    return text


def _not_json(constant: str) -> None:
    raise ValueError(constant)
