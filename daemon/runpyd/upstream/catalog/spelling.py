"""Python spellings for arguments whose names cannot be keywords of a call."""

import keyword
import re
from collections.abc import Collection


def argument_spellings(names: Collection[str]) -> dict[str, str]:
    """By name: `from_` for `from`, `content_type` for `content-type`. One whose spelling is taken has none."""
    spellings: dict[str, str] = {}
    taken = set(names)
    for name in names:
        spelling = name if name.isidentifier() else re.sub(r"\W+|^(?=\d)", "_", name)
        spelling += "_" * keyword.iskeyword(spelling)
        if spelling.isidentifier() and (spelling == name or spelling not in taken):
            spellings[name] = spelling
            taken.add(spelling)
    return spellings
