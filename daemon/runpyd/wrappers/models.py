"""Has datamodel-code-generator write the Pydantic models of one server's outline.

The library sees none of the server's text. It gets numbered tokens, and the text takes their places
in the syntax tree afterwards, where a string cannot be anything but a string.
"""

import ast
from collections.abc import Sequence
from typing import Any, NamedTuple

from datamodel_code_generator import DataModelType, InputFileType, LiteralType, PythonVersion, generate

from runpyd.wrappers.outline import FieldOutline, ModelOutline, ToolOutline, Type

_RESULTS = "ResultTypes"


class Models(NamedTuple):
    classes: dict[str, ast.ClassDef]
    # The annotation of each tool's result, by module.
    results: dict[str, ast.expr]


def build_models(tools: Sequence[ToolOutline]) -> Models:
    texts = _Tokens()
    models = {name: model for tool in tools for name, model in tool["models"].items()}
    # Numbered, so that the library has no name to restyle.
    numbered = {name: f"Model{number}" for number, name in enumerate(models)}
    texts.classes = numbered
    definitions = {numbered[name]: texts.model(model) for name, model in models.items()}
    results = {f"result{number}": texts.type(tool["result"]) for number, tool in enumerate(tools)}
    definitions[_RESULTS] = {"type": "object", "properties": results, "required": list(results)}
    tree = _Restorer(texts).visit(ast.parse(_run_library(definitions)))
    written = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
    for name, model in models.items():
        node = written[numbered[name]]
        node.name = name
        for statement, field in zip(_fields(node), model["fields"], strict=True):
            statement.target = ast.Name(field["name"])
        if nullable := tuple(field["name"] for field in model["fields"] if field["nullable"]):
            node.body += ast.parse(f"__nullable__ = {nullable!r}").body
    return Models(
        {node.name: node for node in written.values() if node.name in models},
        {
            tool["module"]: each.annotation
            for tool, each in zip(tools, _fields(written[_RESULTS]), strict=True)
        },
    )


def _run_library(definitions: dict[str, Any]) -> str:
    source = generate(
        {"$defs": definitions},
        input_file_type=InputFileType.JsonSchema,
        output_model_type=DataModelType.PydanticV2BaseModel,
        target_python_version=PythonVersion.PY_311,
        base_class="runpyd.wrappers.client.Model",
        untrusted_input=True,
        allow_remote_refs=False,
        skip_root_model=True,
        enum_field_as_literal=LiteralType.All,
        field_constraints=True,
        # With the alias inside Annotated, a type checker expects the field's own name.
        use_annotated=True,
        strict_nullable=True,
        formatters=[],
    )
    assert isinstance(source, str)
    return source


def _fields(node: ast.ClassDef) -> list[ast.AnnAssign]:
    return [statement for statement in node.body if isinstance(statement, ast.AnnAssign)]


class _Tokens:
    """Turns an outline into JSON Schema, with a token for each text."""

    def __init__(self) -> None:
        self.classes: dict[str, str] = {}
        self.by_text: dict[str, str] = {}

    def token(self, value: Any) -> Any:
        # The space makes it no identifier, so as a property's name it becomes an alias.
        return (
            self.by_text.setdefault(value, f"text {len(self.by_text)}") if isinstance(value, str) else value
        )

    def model(self, model: ModelOutline) -> dict[str, Any]:
        keys = [
            f"field{number}" if field["key"] == field["name"] else self.token(field["key"])
            for number, field in enumerate(model["fields"])
        ]
        fields = dict(zip(keys, model["fields"], strict=True))
        return {
            "type": "object",
            "properties": {key: self._field(field) for key, field in fields.items()},
            "required": [key for key, field in fields.items() if field["required"]],
        } | ({"additionalProperties": False} if model["closed"] else {})

    def type(self, kind: Type) -> Type:
        schema = dict(kind)
        if "$ref" in kind:
            folder, _, name = kind["$ref"].rpartition("/")
            schema["$ref"] = f"{folder}/{self.classes[name]}"
        if "enum" in kind:
            schema["enum"] = [self.token(value) for value in kind["enum"]]
        if "anyOf" in kind:
            schema["anyOf"] = [self.type(member) for member in kind["anyOf"]]
        return schema | {
            key: self.type(kind[key]) for key in ("items", "additionalProperties") if key in kind
        }

    def _field(self, field: FieldOutline) -> Type:
        schema = self.type(field["type"])
        if field["description"]:
            schema["description"] = self.token(field["description"])
        if field["default"] is not None and not field["required"]:
            schema["default"] = self.token(field["default"])
        return schema


class _Restorer(ast.NodeTransformer):
    def __init__(self, tokens: _Tokens) -> None:
        self._texts = {token: text for text, token in tokens.by_text.items()}
        self._classes = {numbered: name for name, numbered in tokens.classes.items()}

    def visit_Constant(self, node: ast.Constant) -> ast.Constant:
        return ast.Constant(self._texts.get(node.value, node.value)) if isinstance(node.value, str) else node

    def visit_Name(self, node: ast.Name) -> ast.Name:
        return ast.Name(self._classes.get(node.id, node.id), node.ctx)
