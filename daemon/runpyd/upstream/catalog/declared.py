"""From a tool's `outputSchema` to the schema of what the code gets, by the rules in `upstream.results`."""

from typing import Any

from runpyd.upstream.catalog import schemas
from runpyd.upstream.catalog.schemas import Schema
from runpyd.upstream.catalog.shapes import as_schema

_DEFINITIONS = ("$defs", "definitions")
_ENVELOPE = "StructuredContent"
_MOST_NODES = 200


def unwrapped_schema(declared: Schema) -> Schema:
    flat = schemas.flatten(declared, declared)
    keys, needed = schemas.properties(flat), schemas.required(flat)
    lone = [keys["result"]] if "result" in keys and needed in ([], ["result"]) else []
    if needed in ([], ["content"]):
        kinds = schemas.declared_types(schemas.flatten(keys.get("content"), declared))
        lone += [{"type": "string"}] * (kinds == ["string"])
    if not lone:
        return declared
    # With optional keys beside it, the key is alone in some results only.
    whole = {key: value for key, value in flat.items() if key not in _DEFINITIONS}
    inner = lone[0] if len(keys) == 1 else {"anyOf": [whole, *lone]}
    try:
        return _standing_alone(inner if isinstance(inner, dict) else {}, declared)
    except RecursionError:
        return {}


def _standing_alone(inner: Schema, declared: Schema) -> Schema:
    """`inner` as a root of its own, with the references into its old root still leading somewhere."""
    moved: list[str] = []

    def rewritten(node: Any) -> Any:
        if isinstance(node, list):
            return [rewritten(each) for each in node]
        if not isinstance(node, dict):
            return node
        copy = {key: rewritten(value) for key, value in node.items()}
        reference = node.get("$ref")
        is_local = isinstance(reference, str) and reference.startswith("#")
        if is_local and not node["$ref"].startswith(("#/$defs/", "#/definitions/")):
            copy["$ref"] = f"#/$defs/{_ENVELOPE}{node['$ref'][1:]}"
            moved.append(node["$ref"])
        return copy

    kept = {key: declared[key] for key in _DEFINITIONS if isinstance(declared.get(key), dict)}
    schema: dict[str, Any] = rewritten({**inner, **kept})
    if moved:
        envelope = {key: value for key, value in declared.items() if key not in _DEFINITIONS}
        schema["$defs"] = rewritten(kept.get("$defs", {}) | {_ENVELOPE: envelope})
    return schema


def is_vague(schema: Schema) -> bool:
    """It says no more than "anything", "some object" or "a list of those", so real results can teach more."""
    nodes: list[Any] = [schema]
    for node in nodes:
        if len(nodes) > _MOST_NODES:
            break
        flat = schemas.flatten(node, schema)
        kinds = schemas.likely_types(flat)
        if schemas.properties(flat) or schemas.choices(flat) or schemas.positional_items(flat):
            continue
        if not (kinds or schemas.branches(flat)):
            return True
        nodes += schemas.branches(flat)
        nodes += [flat.get("items")] * ("array" in kinds)
        nodes += [flat.get("additionalProperties")] * ("object" in kinds)
    return False


def either(learned: Schema, declared: Schema) -> Schema:
    body = {key: value for key, value in declared.items() if key not in _DEFINITIONS}
    return _standing_alone({"anyOf": [learned, body]}, declared)


def with_media(declared: Schema) -> Schema:
    """A tool that declares image blocks sends them beside its structure too, and the code then gets a list."""
    item = schemas.flatten(
        schemas.flatten(schemas.properties(declared).get("content"), declared).get("items"), declared
    )
    for block in (schemas.flatten(each, declared) for each in schemas.branches(item) or [item]):
        if "image" in (
            schemas.choices(schemas.flatten(schemas.properties(block).get("type"), declared)) or ()
        ):
            body = {key: value for key, value in declared.items() if key not in _DEFINITIONS}
            return _standing_alone(
                {"type": "array", "items": {"anyOf": [body, as_schema({"Image": True})]}}, declared
            )
    return declared
