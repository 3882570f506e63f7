"""The text of one server's package. A server's words enter it only as Python's own string literals."""

import ast
import inspect
import re
from collections.abc import Sequence

from runpyd.wrappers import names
from runpyd.wrappers.models import Models, build_models
from runpyd.wrappers.outline import ToolOutline

_IMPORTS = (
    {"collections.abc": ("Mapping",), "typing": ("Annotated", "Any", "Literal")},
    {"pydantic": ("ConfigDict", "Field"), "runpyd.wrappers.client": ("Model", "call_tool")},
)
_NOT_FOR_FUNCTIONS = names.TYPE_NAMES | {"call_tool", "annotations"}
_SUMMARY_LENGTH = 100


def package_sources(server: str, tools: Sequence[ToolOutline]) -> dict[str, str]:
    """By file name."""
    files = {"__init__.py": _package(server, tools)}
    if tools:
        models = build_models(tools)
        files |= {f"{tool['module']}.py": _module(server, tool, models) for tool in tools}
    return files


def docstring(text: str, indent: str = "") -> str:
    lines = [_escaped(line) for line in text.strip().split("\n")]
    if len(lines) == 1:
        return f'{indent}"""{lines[0]}"""'
    return "\n".join(indent + line if line else "" for line in [f'"""{lines[0]}', *lines[1:], '"""'])


def _escaped(line: str) -> str:
    """As it must be written between three double quotes."""
    line = re.sub(r'\\|"(?="|$)', r"\\\g<0>", line.rstrip())
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def _function_name(tool: ToolOutline) -> str:
    """Inside its module. The package exports it under the module's name."""
    return tool["module"] + "_" * (tool["module"] in _NOT_FOR_FUNCTIONS)


def _module(server: str, tool: ToolOutline, models: Models) -> str:
    result, params = ast.unparse(models.results[tool["module"]]), tool["params"]
    classes = [ast.unparse(node) for name, node in models.classes.items() if name in tool["models"]]
    function = f"""\
async def {_function_name(tool)}(
    params: {params} | Mapping[str, Any] | None = None, /, **arguments: Any
) -> {result}:
{docstring(inspect.cleandoc(tool["description"]) or tool["tool"], "    ")}
    result: {result} = await call_tool(
        {server!r}, {tool["tool"]!r}, params, arguments, takes={params}, returns={result}
    )
    return result
"""
    body = "\n\n\n".join([*classes, function])
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    imports = [
        "\n".join(
            f"from {module} import {', '.join(needed)}"
            for module, offered in group.items()
            if (needed := [name for name in offered if name in used])
        )
        for group in _IMPORTS
    ]
    heading = docstring(f"The tool {tool['tool']} of the server {server}.")
    return "\n\n".join([heading, "from __future__ import annotations", *imports]) + f"\n\n\n{body}"


def _package(server: str, tools: Sequence[ToolOutline]) -> str:
    taken = {name for tool in tools for name in (tool["module"], *tool["models"])}
    index, imports, exported = [], [], []
    for tool in tools:
        spellings = [tool["module"]]
        if names.is_plain(tool["tool"]) and tool["tool"] not in taken:
            spellings.append(tool["tool"])
        function = _function_name(tool)
        imported = [function if name == function else f"{function} as {name}" for name in spellings]
        imports.append(f"from .{tool['module']} import {', '.join([*tool['models'], *imported])}")
        exported += [*tool["models"], *spellings]
        summary = tool["description"].strip().partition("\n")[0][:_SUMMARY_LENGTH]
        index.append(f"{tool['module']}: {summary}" if summary else tool["module"])
    listing = "".join(f'    "{name}",\n' for name in sorted(exported))
    parts = [docstring("\n".join([f"The tools of the server {server}.", "", *index]))]
    if tools:
        parts += ["\n".join(imports), f"__all__ = [\n{listing}]"]
    return "\n\n".join(parts) + "\n"
