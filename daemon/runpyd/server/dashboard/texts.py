"""Values of any size as text that a page can hold."""

import json
from typing import Any

MAX_CHARACTERS = 50_000


def excerpt(value: Any) -> dict[str, Any]:
    """Written out here, because a browser's JSON would round large numbers and reorder keys."""
    is_string = isinstance(value, str)
    text = value if is_string else json.dumps(value, ensure_ascii=False)
    if not is_string and len(text) > 100:
        text = json.dumps(value, ensure_ascii=False, indent=2)
    return {"text": text[:MAX_CHARACTERS], "string": is_string, "cut": max(len(text) - MAX_CHARACTERS, 0)}


def compact_size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace"))
