"""Bytes in a call's arguments, as whoever approves the call sees them."""

import base64
from typing import Any

_BYTES_SHOWN = 120


def for_a_person(arguments: dict[str, Any]) -> dict[str, Any]:
    """Text is shown whole, so that sending it as bytes hides nothing. Nobody can read a picture's base64."""
    match arguments:
        case {"content": {"base64": str(encoded)}}:
            data = base64.b64decode(encoded)
            text = data.decode(errors="backslashreplace")
            # A stray byte or two must not make a script pass for a picture.
            if len(text) < len(data) * 1.2 and text.count("\0") < len(data) / 100 + 1:
                return arguments | {"content": {"bytes": len(data), "text": text}}
            return arguments | {
                "content": {"bytes": len(data), "beginning": ascii(data[:_BYTES_SHOWN])[2:-1]}
            }
    return arguments
