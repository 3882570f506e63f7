"""The shape of a result: its types and the names of its fields, never its values.

A shape maps each kind of value that was seen to what is known inside it, so the empty shape is "nothing seen":
`{"null": True, "array": SHAPE, "object": {"fields": {NAME: SHAPE}, "optional": [NAME], "values": SHAPE}}`.
`values` is for the keys that are data, and is None if there were none.
"""

import functools
import itertools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from runpyd.upstream.catalog.signatures import PYTHON_TYPE

Shape = dict[str, Any]

MOST_FIELDS = 120
# These keep the cost of a huge result near that of a small one.
_MOST_NODES = 1500
_MOST_DEPTH = 8
_ITEMS_SCANNED = 200
_ITEMS_READ = 8

_MOST_UNIFORM_FIELDS = 24
_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
# An identifier with at most one short number, or a dotted name such as `System.Title`. Not `main.py`, or `U024BE7`.
_FIELD = re.compile(
    r"(?:[@$#]|[A-Za-z]+\.(?=[A-Z])(?:[A-Za-z]+\.(?=[A-Z]))*)?[A-Za-z_][A-Za-z_-]*(?:(?:\d\d?|256|512)[A-Za-z_-]*)?"
)
_LONGEST_FIELD = 48
# Three runs of capitals, as in a token. `toHTMLFromURL` has two.
_RANDOM_CASE = re.compile(r"[A-Z]{2}[a-z]+[A-Z]{2,}[a-z]+[A-Z]{2}|[a-z]-[a-z]+[A-Z]{3,}[a-z]+[A-Z]{2}")


def shape_of(parts: Sequence[Mapping[str, Any]], arguments: Mapping[str, Any]) -> Shape:
    """`parts` as `results.unwrap` returns them. Keys that repeat the call's arguments are data."""
    reader = _Reader(arguments)
    shapes = [
        reader.shape(part["value"], 0)
        if "value" in part
        else {"Image" if part["mime_type"].startswith("image/") else "Media": True}
        for part in (parts if len(parts) <= _ITEMS_SCANNED else _spread(parts))
    ]
    return {"array": _merge_all(shapes)} if len(shapes) > 1 else shapes[0] if shapes else {"null": True}


class _Reader:
    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._nodes = 0
        self._given: set[str] = set()
        for value in arguments.values():
            for each in value[:MOST_FIELDS] if isinstance(value, list) else (value,):
                if isinstance(each, str) and len(each) <= _LONGEST_FIELD:
                    self._given.add(each)

    def shape(self, value: Any, depth: int) -> Shape:
        self._nodes += 1
        if kind := _SCALARS.get(type(value)):
            return {kind: True}
        if depth >= _MOST_DEPTH or self._nodes > _MOST_NODES:
            return {"array": {}} if isinstance(value, list) else {"object": None}
        if isinstance(value, list):
            return {"array": self._common_shape(value, depth)}
        names = [] if len(value) > MOST_FIELDS else [key for key in value if _is_field(key)]
        if len(names) * 2 <= len(value) or self._keys_are_data(value):
            names = []
        fields = {name: self.shape(value[name], depth + 1) for name in names}
        values = None
        if len(fields) < len(value):
            data = (each for key, each in value.items() if key not in fields)
            values = self._common_shape(list(itertools.islice(data, _ITEMS_SCANNED)), depth)
        return {"object": {"fields": fields, "optional": [], "values": values}}

    def _common_shape(self, items: list[Any], depth: int) -> Shape:
        if len(items) > _ITEMS_READ:
            unlike = {_outline(item): item for item in _spread(items)}
            items = [*items[:2], *itertools.islice(unlike.values(), 2 * _ITEMS_READ)]
        return _merge_all(self.shape(item, depth + 1) for item in items)

    def _keys_are_data(self, record: dict[str, Any]) -> bool:
        """For keys that look like names of fields, such as `alice` and `bob`."""
        if self._given.issuperset(record):
            return True
        if len(set(map(type, record.values()))) > 1:
            return False
        key, first = next(iter(record.items()))
        if isinstance(first, dict) and 0 < len(first) <= MOST_FIELDS:
            alike = len(record) > 2 and all(each.keys() == first.keys() for each in record.values())
            if alike or key in first.values():
                return True
        numbered = (
            len(record) > 2 and key[-1].isdigit() and len({each.rstrip("0123456789") for each in record}) == 1
        )
        return numbered or len(record) > _MOST_UNIFORM_FIELDS or all(map(str.isupper, record))


def _is_field(key: str) -> bool:
    return len(key) <= _LONGEST_FIELD and _FIELD.fullmatch(key) is not None and not _RANDOM_CASE.search(key)


def _spread(items: Sequence[Any]) -> list[Any]:
    # An odd step, so that items that alternate are both seen.
    return [*items[:: (len(items) // _ITEMS_SCANNED) * 2 + 1], items[-1]]


def _outline(item: Any) -> object:
    if isinstance(item, dict) and len(item) <= MOST_FIELDS:
        return tuple(item), tuple(map(type, item.values())), tuple(map(bool, item.values()))
    return type(item), bool(item)


def _merge_all(shapes: Iterable[Shape]) -> Shape:
    return functools.reduce(merge, shapes, {})


def merge(one: Shape, other: Shape) -> Shape:
    if not one or not other or one == other:
        return one or other
    merged = one | other
    if "array" in one and "array" in other:
        merged["array"] = merge(one["array"], other["array"])
    if "object" in one and "object" in other:
        merged["object"] = _merge_objects(one["object"], other["object"])
    if "number" in merged:
        merged.pop("integer", None)
    return merged


def _merge_objects(one: Shape | None, other: Shape | None) -> Shape | None:
    if one is None or other is None:  # It was not looked into.
        return one or other
    first, second = one["fields"], other["fields"]
    fields = {name: merge(first.get(name, {}), second.get(name, {})) for name in first | second}
    values = [each["values"] for each in (one, other) if each["values"] is not None]
    is_map = any(each["values"] is not None and not each["fields"] for each in (one, other))
    if is_map or len(fields) > MOST_FIELDS or _keys_come_and_go(first, second, fields.values()):
        return {"fields": {}, "optional": [], "values": _merge_all([*values, *fields.values()])}
    optional = sorted({*one["optional"], *other["optional"], *(first.keys() ^ second.keys())})
    return {"fields": fields, "optional": optional, "values": _merge_all(values) if values else None}


def _keys_come_and_go(first: Shape, second: Shape, shapes: Collection[Shape]) -> bool:
    if not first or not second or len({frozenset(shape) for shape in shapes}) > 1:
        return False
    shared = len(first.keys() & second.keys())
    return len(shapes) > _MOST_UNIFORM_FIELDS or (len(shapes) > 3 and not shared)


def as_schema(shape: Shape) -> dict[str, Any]:
    alternatives = [_kind_as_schema(kind, inside) for kind, inside in shape.items()]
    return {"anyOf": alternatives} if len(alternatives) > 1 else next(iter(alternatives), {})


def _kind_as_schema(kind: str, inside: Any) -> dict[str, Any]:
    if kind in ("Image", "Media"):
        return {PYTHON_TYPE: kind}
    schema: dict[str, Any] = {"type": kind}
    if kind == "array":
        schema["items"] = as_schema(inside)
    elif kind == "object" and inside:
        if inside["fields"]:
            schema["properties"] = {name: as_schema(each) for name, each in inside["fields"].items()}
            schema["required"] = [name for name in inside["fields"] if name not in inside["optional"]]
        if inside["values"] is not None:
            schema["additionalProperties"] = as_schema(inside["values"])
    return schema
