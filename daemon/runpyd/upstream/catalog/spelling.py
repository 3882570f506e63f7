"""Names as code spells them, and misspells them."""

import difflib
import keyword
import re
from collections.abc import Collection

from runpyd.upstream.catalog.words import squashed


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


def nearest_name(given: str, known: Collection[str]) -> str | None:
    """Case and punctuation do not count, so `maxCount` is as good as `max_count`."""
    by_letters = {squashed(name[:200]): name for name in known}
    nearest = difflib.get_close_matches(squashed(given[:200]), by_letters, n=1)
    return by_letters[nearest[0]] if nearest else None
