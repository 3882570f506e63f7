"""Evens out the casing of field names in a server's results, where its settings ask for that."""

from collections.abc import Sequence
from typing import Any

from runpyd.settings import ServerSettings, Settings

# By rule: the prefixes that a key may have in any casing, as they should be written.
_PREFIXES = {"ado": ("System.", "Custom.", "Microsoft.", "WEF_"), "none": ()}


def prefixes_for(server: str, settings: Settings, fallback: str = "none") -> tuple[str, ...]:
    rule = settings.servers.get(server, ServerSettings()).normalize_fields
    return _PREFIXES.get(rule or fallback, ())


def renamed_keys(keys: list[str], prefixes: Sequence[str]) -> list[str]:
    """A key whose new name is taken keeps its old one, so that no value is lost."""
    taken, renamed = set(keys), []
    for key in keys:
        matches = (each + key[len(each) :] for each in prefixes if key[: len(each)].lower() == each.lower())
        wanted = next(matches, key)
        renamed.append(key if wanted in taken else wanted)
        taken.add(wanted)
    return renamed


def normalized(value: Any, prefixes: Sequence[str]) -> Any:
    """A loop, since a server may nest its result deeper than Python recurses."""
    holder = [value]
    waiting: list[tuple[Any, Any]] = [(holder, 0)] if prefixes else []
    while waiting:
        parent, place = waiting.pop()
        if isinstance(each := parent[place], dict):
            copy = parent[place] = dict(zip(renamed_keys(list(each), prefixes), each.values(), strict=True))
            waiting += [(copy, key) for key in copy]
        elif isinstance(each, list):
            items = parent[place] = list(each)
            waiting += [(items, index) for index in range(len(items))]
    return holder[0]
