"""Bytes, images and figures as the `content` of a file that the built-in server writes."""

import base64
import io
import os
import sys
from collections.abc import Mapping
from typing import Any

from runpyd_runtime.api.pictures import figures_of
from runpyd_runtime.api.values import Media


def with_content_encoded(arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    content = arguments.get("content")
    if isinstance(content, dict) and "base64" not in content:
        raise TypeError("`content` must be text or bytes, not a dict. Pass json.dumps(content).")
    data = _bytes_of(content, os.path.splitext(str(arguments.get("path")))[1].lower())
    if data is None:
        return arguments
    return {**arguments, "content": {"base64": base64.b64encode(data).decode()}}


def _bytes_of(content: Any, suffix: str) -> bytes | None:
    """Pictures take the format that the file's suffix names."""
    if isinstance(content, bytes | bytearray | memoryview | Media):
        return bytes(content)
    if isinstance(content, io.BytesIO):
        return content.getvalue()
    saved = io.BytesIO()
    if len(figures := figures_of(content)) == 1:
        figures[0].savefig(saved, format=suffix[1:] or "png", bbox_inches="tight")
    elif (pillow := sys.modules.get("PIL.Image")) and isinstance(content, pillow.Image):
        if not (kind := pillow.registered_extensions().get(suffix or ".png")):
            raise ValueError(f"Pillow has no format for {suffix!r}. End the path in .png, for one.")
        content.save(saved, kind)
    else:
        return None
    return saved.getvalue()
