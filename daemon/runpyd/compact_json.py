"""JSON for what may be large or frequent. pydantic's encoder is about four times as fast as the standard one."""

import pydantic_core

from runpyd_runtime import wire


def compact_json(value: object) -> bytes:
    try:
        return pydantic_core.to_json(value)
    except ValueError:  # Half a surrogate pair, or nesting beyond its limit.
        return wire.plain_json(value)
