"""A tool's schemas as one line of Python. Names and values from the server appear only as identifiers or reprs."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from runpyd.upstream.catalog import schemas
from runpyd.upstream.catalog.schemas import Schema
from runpyd.upstream.catalog.spelling import argument_spellings

# Marks a value that is not JSON in the code.
PYTHON_TYPE = "x-python-type"
PYTHON_NAMES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
    "null": "None",
}

# References can make a small schema describe a huge tree.
_MOST_NODES = 1500
_LONGEST_DEFAULT = 30
_LONGEST_LITERAL = 80


class Detail(NamedTuple):
    """How much to spell out: levels of objects, keys of each, values of an enum, and optional arguments."""

    depth: int
    keys: int
    choices: int
    optional: int


# From the fullest to the shortest. Required arguments are never left out.
DETAILS = (
    Detail(depth=6, keys=80, choices=60, optional=200),
    Detail(depth=3, keys=24, choices=16, optional=40),
    Detail(depth=2, keys=16, choices=10, optional=20),
    Detail(depth=1, keys=12, choices=6, optional=10),
    Detail(depth=1, keys=6, choices=4, optional=4),
    Detail(depth=1, keys=3, choices=3, optional=1),
)


def signature(callee: str, arguments: Schema, result: Schema | None, room: int) -> str:
    """The fullest signature that has at most `room` characters, or else the shortest."""
    for detail in DETAILS:
        returns = _Writer(result or {}, detail).annotation(result)
        text = f"await {callee}({_Writer(arguments, detail).parameters()}) -> {returns}"
        if len(text) <= room:
            break
    return text


def annotation(node: Any, root: Schema) -> str:
    """One type, briefly."""
    return _Writer(root, DETAILS[3]).annotation(node)


class _Writer:
    def __init__(self, root: Schema, detail: Detail) -> None:
        self._root, self._detail = root, detail
        self._nodes = 0
        self._open: list[int] = []

    def parameters(self) -> str:
        declared, needed = self._arguments()
        spellings = argument_spellings(declared)
        optional = [name for name in declared if name not in needed]
        shown = [*needed, *optional[: self._detail.optional]]
        written = [
            f"{spellings[name]}: {self.annotation(declared[name])}"
            + ("" if name in needed else f" = {self._default(declared[name])}")
            for name in shown
            if name in spellings
        ]
        written[:0] = ["*"] if written else []
        if unspellable := {name: declared[name] for name in shown if name not in spellings}:
            written.append(f"**more: {self._object({'properties': unspellable, 'required': needed}, 0)}")
        elif len(shown) < len(declared) or schemas.flatten(self._root, self._root).get(
            "additionalProperties"
        ):
            written.append("**more")
        return ", ".join(written)

    def _arguments(self) -> tuple[dict[str, Any], list[str]]:
        """The arguments, and which are required. Those of alternative forms count as optional."""
        schema = schemas.flatten(self._root, self._root)
        declared = dict(schemas.properties(schema))
        alternatives: dict[str, list[Any]] = {}
        forms = [schemas.flatten(each, self._root) for each in schemas.branches(schema)[:20]]
        for form in forms:
            for name, node in schemas.properties(form).items():
                alternatives.setdefault(name, []).append(node)
        declared |= {name: {"anyOf": nodes} for name, nodes in alternatives.items() if name not in declared}
        common = set.intersection(*(set(schemas.required(form)) for form in forms)) if forms else set()
        needed = common.union(schemas.required(schema))
        return declared, [name for name in declared if name in needed]

    def _default(self, node: Any) -> str:
        text = repr(schemas.flatten(node, self._root).get("default", ...))
        return "..." if text == "Ellipsis" or len(text) > _LONGEST_DEFAULT else text

    def annotation(self, node: Any, depth: int = 0) -> str:
        return _union(self._alternatives(node, depth))

    def _alternatives(self, node: Any, depth: int) -> list[str]:
        self._nodes += 1
        schema = schemas.flatten(node, self._root)
        kinds = schemas.likely_types(schema)
        if id(node) in self._open or len(self._open) > 20 or self._nodes > _MOST_NODES:
            return [PYTHON_NAMES[kind] for kind in kinds] or ["Any"]
        if schema.get(PYTHON_TYPE) in ("Image", "Media", "bytes"):
            return [schema[PYTHON_TYPE]]
        if values := schemas.choices(schema):
            return self._literal(values)
        self._open.append(id(node))
        try:
            if schemas.branches(schema) and not schemas.properties(schema):
                found = self._branches(schemas.branches(schema), depth)
                if "Any" not in found:
                    return found
            return [self._of_type(kind, schema, depth) for kind in kinds] or ["Any"]
        finally:
            self._open.pop()

    def _branches(self, branches: list[Any], depth: int) -> list[str]:
        flat = [schemas.flatten(each, self._root) for each in branches[:200]]
        if all(map(schemas.choices, flat)):
            return self._literal([value for each in flat for value in schemas.choices(each)])
        found = [text for each in branches[: self._detail.keys] for text in self._alternatives(each, depth)]
        return found + ["..."] * (len(branches) > self._detail.keys)

    def _literal(self, values: list[Any]) -> list[str]:
        texts = [repr(value) for value in values[: self._detail.choices] if value is not None]
        shown = [text for text in texts if len(text) <= _LONGEST_LITERAL]
        shown += ["..."] * (len(shown) < len(values) - values.count(None))
        return [f"Literal[{', '.join(shown)}]"] * bool(shown) + ["None"] * (None in values)

    def _of_type(self, kind: str, schema: Schema, depth: int) -> str:
        if kind == "object":
            return self._object(schema, depth)
        if kind != "array":
            return PYTHON_NAMES[kind]
        if positions := schemas.positional_items(schema):
            return f"tuple[{', '.join(self.annotation(each, depth) for each in positions[:20])}]"
        items = self.annotation(schema.get("items"), depth)
        return "list" if items == "Any" else f"list[{items}]"

    def _object(self, schema: Schema, depth: int) -> str:
        declared, needed = schemas.properties(schema), schemas.required(schema)
        if not declared:
            values = self.annotation(schema.get("additionalProperties"), depth)
            return "dict" if values == "Any" else f"dict[str, {values}]"
        if depth >= self._detail.depth:
            return "dict"
        entries = []
        for name in list(dict.fromkeys([*needed, *declared]))[: self._detail.keys]:
            text = self.annotation(declared[name], depth + 1)
            entries.append(f"{name[:200]!r}: {text if name in needed else f'NotRequired[{text}]'}")
        return "{" + ", ".join(entries + ["**more"] * (len(entries) < len(declared))) + "}"


def _union(alternatives: Iterable[str]) -> str:
    return " | ".join(sorted(dict.fromkeys(alternatives), key=lambda text: text == "None"))
