"""Arguments for a trial call, made up from a tool's schema."""

from typing import Any

from runpyd.upstream.catalog import schemas
from runpyd.upstream.catalog.schemas import Schema
from runpyd.upstream.tools import split_name

_MOST_NODES = 200
_MOST_DEPTH = 8
_MOST_ITEMS = 10
_LONGEST_TEXT = 200
_BY_FORMAT = {
    "date": "2025-01-15",
    "date-time": "2025-01-15T12:00:00Z",
    "time": "12:00:00Z",
    "email": "someone@example.com",
    "uri": "https://example.com/",
    "url": "https://example.com/",
    "hostname": "example.com",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
# By the last word of the argument's name.
_BY_NAME = _BY_FORMAT | {"time": "12:00", "timezone": "UTC", "id": "1"}
_FOLDER_WORDS = ("path", "directory", "dir", "folder", "cwd")


def example_arguments(schema: Schema, folder: str) -> dict[str, Any]:
    """The required arguments only. `folder` stands in for paths."""
    example = _Inventor(schema, folder).value(schema, "", 0)
    return example if isinstance(example, dict) else {}


class _Inventor:
    def __init__(self, root: Schema, folder: str) -> None:
        self._root, self._folder = root, folder
        self._nodes = 0

    def value(self, node: Any, name: str, depth: int) -> Any:
        self._nodes += 1
        if self._nodes > _MOST_NODES or depth > _MOST_DEPTH:
            return None
        schema = schemas.flatten(node, self._root)
        kind = next((kind for kind in schemas.likely_types(schema) if kind != "null"), None)
        offered = [schema.get("default"), *schemas.listed(schema, "examples"), schema.get("example")]
        for value in offered + schemas.choices(schema) * (kind != "array"):
            if value is not None:
                return value
        if not schemas.properties(schema):
            for branch in schemas.branches(schema):
                if schemas.flatten(branch, self._root).get("type") != "null":
                    return self.value(branch, name, depth + 1)
        match kind:
            case "object":
                declared = schemas.properties(schema)
                return {key: self.value(declared[key], key, depth + 1) for key in schemas.required(schema)}
            case "array":
                count = int(min(max(_bound(schema, "minItems", 1), 1), _MOST_ITEMS))
                items = schemas.positional_items(schema) or [schema.get("items")] * count
                return [self.value(each, name.removesuffix("s"), depth + 1) for each in items]
            case "integer" | "number":
                return _number(schema)
            case "boolean":
                return False
        return self._text(schema, name)

    def _text(self, schema: Schema, name: str) -> str:
        word = "".join(split_name(name)[-1:])
        if word in _FOLDER_WORDS:
            return self._folder
        if known := _BY_FORMAT.get(str(schema.get("format"))) or _BY_NAME.get(word):
            return known
        least = int(min(max(_bound(schema, "minLength", 0), 0), _LONGEST_TEXT))
        return "test".ljust(least, "t")[: int(_bound(schema, "maxLength", _LONGEST_TEXT))]


def _bound(schema: Schema, keyword: str, otherwise: float) -> float:
    value = schema.get(keyword)
    return (
        value
        if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e15
        else otherwise
    )


def _number(schema: Schema) -> float:
    low = max(_bound(schema, "minimum", -1e15), _bound(schema, "exclusiveMinimum", -1e15) + 1)
    high = min(_bound(schema, "maximum", 1e15), _bound(schema, "exclusiveMaximum", 1e15) - 1)
    # Bounds that exclude their ends can leave no whole number between them.
    return min(max(1, low), high) if low <= high else (low + high) / 2
