"""Values of any size as text that a page can hold."""

import json
from typing import Any

MAX_CHARACTERS = 50_000
_LONGEST_ON_ONE_LINE = 100


def excerpt(value: Any) -> dict[str, Any]:
    """Written out here, because a browser's JSON would round large numbers and reorder keys."""
    is_string = isinstance(value, str)
    text = value if is_string else json.dumps(value, ensure_ascii=False)
    if not is_string and _LONGEST_ON_ONE_LINE < len(text) <= MAX_CHARACTERS:
        indented = json.dumps(value, ensure_ascii=False, indent=2)
        text = indented if len(indented) <= MAX_CHARACTERS else text
    return {"text": text[:MAX_CHARACTERS], "string": is_string, "cut": max(len(text) - MAX_CHARACTERS, 0)}


def compact_size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace"))
