"""A server's wrappers as data: every name and type, for the generator and for the sandbox's stand-ins alike.

Types are JSON Schemas built afresh from a few keywords. None of a server's own is passed on, so a
remote `$ref` or a `customTypePath` never reaches code that would act on it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from runpyd.upstream.catalog import schemas
from runpyd.upstream.catalog.schemas import Schema
from runpyd.upstream.normalization import renamed_keys
from runpyd.wrappers import names

REFERENCE = "#/$defs/"
# What lies beyond these reads as Any: a schema can be endless, or double with each level.
_DEEPEST = 12
_NODES_PER_FIELD = 1000
_MOST_NODES = 20_000
# The library reads bounds as floats, and mypy refuses a vast Literal.
_EXACT = 2**53
_BOUNDS = {
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems"),
    "integer": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}
_DEFAULT_TYPES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}

Type = dict[str, Any]


class FieldOutline(TypedDict):
    key: str
    name: str
    type: Type
    required: bool
    # None is a value to send. In any other field it means "leave this out".
    nullable: bool
    default: str | float | None
    description: str


class ModelOutline(TypedDict):
    fields: list[FieldOutline]
    closed: bool


class ToolOutline(TypedDict):
    tool: str
    module: str
    signature: str
    description: str
    # The name of the arguments' model, and the type of the result.
    params: str
    result: Type
    models: dict[str, ModelOutline]


def outline(docs: Sequence[Mapping[str, Any]], prefixes: Sequence[str] = ()) -> list[ToolOutline]:
    """From one server's full tool docs. `prefixes` are those that its results are normalized with."""
    modules = names.module_names([doc["toolAlias"] for doc in docs])
    taken: set[str] = set()
    stems: set[str] = set()
    tools = []
    # A tool whose name is its alias comes first, so that a look-alike cannot take its classes' names.
    ordered = sorted(docs, key=lambda doc: (doc["tool"] != doc["toolAlias"], doc["toolAlias"]))
    for doc, stem in [(doc, names.unique(names.class_stem(doc["tool"]), stems, "")) for doc in ordered]:
        params = _Reader(doc["inputSchema"], taken, checks=True)
        params_name = params.root_model(f"{stem}Params")
        result = _Reader(
            doc.get("outputSchema") or {}, taken, False, lambda keys: renamed_keys(keys, prefixes)
        )
        tools.append(
            ToolOutline(
                tool=doc["tool"],
                module=modules[doc["toolAlias"]],
                signature=doc["signature"],
                description=doc["description"],
                params=params_name,
                result=result.type_of(doc.get("outputSchema"), f"{stem}Result", 0),
                models=params.models | result.models,
            )
        )
    return sorted(tools, key=lambda tool: tool["module"])


class _Reader:
    """With `checks`, for arguments, it keeps bounds and defaults and may forbid other keys."""

    def __init__(
        self, root: Schema, taken: set[str], checks: bool, rename: Callable[[list[str]], list[str]] = list
    ) -> None:
        self.models: dict[str, ModelOutline] = {}
        self._root, self._taken, self._checks, self._rename = root, taken, checks, rename
        self._known: dict[object, str] = {}
        self._nodes = 0
        self._node_limit = _MOST_NODES

    def root_model(self, name: str) -> str:
        return self._model(schemas.flatten(self._root, self._root), name, 0)

    def type_of(self, node: Any, name: str, depth: int) -> Type:
        self._nodes += 1
        if depth > _DEEPEST or self._nodes > self._node_limit:
            return {}
        schema = schemas.flatten(node, self._root)
        values = schemas.choices(schema)
        if values and all(map(_is_literal, values)):
            literals = [value for value in values if value is not None]
            nullable = None in values or schema.get("nullable") is True
            return _union([{"enum": literals}] * bool(literals) + [{"type": "null"}] * nullable)
        if not schemas.properties(schema) and (branches := schemas.branches(schema)):
            return _union([self.type_of(branch, name, depth + 1) for branch in branches])
        return _union([self._of_kind(kind, schema, name, depth) for kind in schemas.likely_types(schema)])

    def _of_kind(self, kind: str, schema: Schema, name: str, depth: int) -> Type:
        if kind == "object" and schemas.properties(schema):
            return {"$ref": REFERENCE + self._model(schema, name, depth)}
        # As a float alone, a whole number would be sent as 5.0, and a long one would be rounded.
        made: Type = {"type": ["integer", "number"] if kind == "number" else kind}
        if kind == "object" and not schema.get("patternProperties"):
            if values := self.type_of(schema.get("additionalProperties"), f"{name}Value", depth + 1):
                made["additionalProperties"] = values
        elif kind == "array":
            items = None if schemas.positional_items(schema) else schema.get("items")
            made["items"] = self.type_of(items, f"{name}Item", depth + 1)
        return made

    def _model(self, schema: Schema, name: str, depth: int) -> str:
        declared, required = schemas.properties(schema), set(schemas.required(schema))
        # The same nodes again: a shared definition, or one that contains itself.
        identity = (*((key, id(node)) for key, node in declared.items()), frozenset(required))
        if identity in self._known:
            return self._known[identity]
        name = self._known[identity] = names.unique(name, self._taken, "")
        closed = schema.get("additionalProperties") is False and not (
            schema.get("patternProperties") or schemas.branches(schema)
        )
        model = self.models[name] = ModelOutline(fields=[], closed=closed and self._checks)
        spelled = names.field_names(self._rename(list(declared)))
        for (original, node), (key, field) in zip(declared.items(), spelled.items(), strict=True):
            if depth == 0:  # One vast field must not cost the others their types.
                self._node_limit = min(self._nodes + _NODES_PER_FIELD, _MOST_NODES)
            flat = schemas.flatten(node, self._root)
            kind = self.type_of(node, name[:150] + (names.pascal_case(key) or "Field"), depth + 1)
            description = flat.get("description")
            model["fields"].append(
                FieldOutline(
                    key=key,
                    name=field,
                    type=kind | _bounds(flat) if self._checks and "type" in kind else kind,
                    required=original in required,
                    nullable=not kind or {"type": "null"} in kind.get("anyOf", [kind]),
                    default=_default(flat) if self._checks and kind else None,
                    description=description if isinstance(description, str) else "",
                )
            )
        return name


def _union(members: list[Type]) -> Type:
    distinct: list[Type] = []
    for member in members:
        distinct += [each for each in member.get("anyOf", [member]) if each not in distinct]
    if not distinct or {} in distinct:
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _is_literal(value: Any) -> bool:
    return value is None or isinstance(value, str) or (isinstance(value, int) and abs(value) < _EXACT)


def _bounds(schema: Schema) -> Type:
    """Those of a field with one type. Inside a list or a union, each bound would become a class of its own."""
    kinds = schemas.declared_types(schema)
    if len(kinds) != 1 or schemas.branches(schema):
        return {}
    numbers = (int, float) if kinds == ["number"] else (int,)
    least = -_EXACT if kinds[0] in ("integer", "number") else 0
    limits = {bound: schema.get(bound) for bound in _BOUNDS.get(kinds[0], ()) if bound in schema}
    return {bound: each for bound, each in limits.items() if _is_within(each, numbers, least)}


def _is_within(limit: Any, numbers: tuple[type, ...], least: int) -> bool:
    return type(limit) in numbers and bool(least <= limit < _EXACT)


def _default(schema: Schema) -> str | float | None:
    """Only one that fits the field's own type, which servers do not promise. It is shown, and never sent."""
    value = schema.get("default")
    if values := schemas.choices(schema):
        fits = any(type(value) is type(each) and value == each for each in values)
    else:
        kinds = [] if schemas.branches(schema) else schemas.declared_types(schema)
        fits = any(type(value) in _DEFAULT_TYPES.get(kind, ()) for kind in kinds)
    if isinstance(value, float) and not (math.isfinite(value) and not values):
        return None
    return value if fits and isinstance(value, str | int | float) else None
