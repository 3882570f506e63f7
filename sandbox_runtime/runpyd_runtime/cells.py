"""Turns a cell's text into code, and keeps that text for tracebacks and checkpoints."""

import ast
import io
import linecache
import re
from types import CodeType

CELL_PREFIX = "<cell "
# Builtins that the compiled code calls: with a final expression's value, and after each definition.
SHOW_HOOK = "__runpyd_show__"
DEFINED_HOOK = "__runpyd_defined__"

_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
# Calls that make a type, which pickle can store only by name.
_TYPE_FACTORIES = frozenset(
    ("namedtuple", "NamedTuple", "TypedDict", "make_dataclass", "NewType", "TypeVar", "ParamSpec")
) | {"Enum", "IntEnum", "StrEnum", "Flag", "IntFlag"}
_FENCED = re.compile(r"\s*```[\w+-]*[ \t]*\r?\n(.*?)\n?[ \t]*```\s*", re.DOTALL)


def compile_cell(number: int, source: str) -> CodeType:
    filename = f"{CELL_PREFIX}{number}>"
    if fenced := _FENCED.fullmatch(source):
        source = fenced[1]
    remember_source(filename, source)
    tree = parse(filename)
    if tree.body and isinstance(last := tree.body[-1], ast.Expr):
        last.value = _hook_call(SHOW_HOOK, last, last.value)
    _mark_definitions(tree, filename)
    return compile_tree(tree, filename)


def remember_source(filename: str, source: str) -> None:
    # Only the line ends that Python's parser knows; without a modification time, the entry stays.
    lines = io.StringIO(source, newline=None).readlines()
    if lines and not lines[-1].endswith("\n"):
        lines[-1] += "\n"
    linecache.cache[filename] = (len(source), None, lines, filename)


def source_of(filename: str) -> str:
    return "".join(linecache.getlines(filename))


def parse(filename: str) -> ast.Module:
    source = source_of(filename)
    first_code = re.search(r"^([ \t]*)[^#\s]", source, re.MULTILINE)
    if not (first_code and first_code[1]):
        return _parse(source, filename)
    # An indented block parses as the body of an `if`. Dedenting it would alter its multi-line strings.
    try:
        block, *rest = _parse("if 1:\n" + source, filename).body
    except SyntaxError as error:
        error.lineno = error.lineno and error.lineno - 1
        error.end_lineno = error.end_lineno and error.end_lineno - 1
        raise
    assert isinstance(block, ast.If)
    return ast.increment_lineno(ast.Module(block.body + rest, []), -1)


def statement_at(tree: ast.Module, line: int, column: int) -> ast.stmt:
    return next(
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.stmt) and (node.lineno, node.col_offset) == (line, column)
    )


def compile_tree(tree: ast.Module, filename: str) -> CodeType:
    code: CodeType = compile(tree, filename, "exec", _FLAGS, dont_inherit=True)
    return code


def _parse(source: str, filename: str) -> ast.Module:
    tree = compile(source, filename, "exec", _FLAGS | ast.PyCF_ONLY_AST, dont_inherit=True)
    assert isinstance(tree, ast.Module)
    return tree


def _mark_definitions(node: ast.AST, filename: str) -> None:
    """After each module-level import, def and class, note which statement made the name."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        block = []
        for child in getattr(node, field, ()):
            block.append(child)
            if names := _defined_names(child):
                values = (tuple(names), tuple(_names_read(child)), filename, child.lineno, child.col_offset)
                note = ast.copy_location(ast.Constant(values), child)  # type: ignore[arg-type]
                block.append(ast.copy_location(ast.Expr(_hook_call(DEFINED_HOOK, child, note)), child))
            else:
                _mark_definitions(child, filename)
        if block:
            setattr(node, field, block)


def _names_read(node: ast.AST) -> set[str]:
    """The names that a statement reads when it runs, which leaves out the bodies of its functions."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    later = node.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else []
    return {name for child in ast.iter_child_nodes(node) if child not in later for name in _names_read(child)}


def _defined_names(node: ast.AST) -> list[str]:
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
        case ast.ImportFrom(module="__future__"):
            return []  # Nothing may come between two of these.
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return [alias.asname or alias.name.partition(".")[0] for alias in aliases if alias.name != "*"]
        case ast.Assign(
            targets=[ast.Name(id=name)],
            value=ast.Call(func=ast.Name(id=factory) | ast.Attribute(attr=factory)),
        ) if factory in _TYPE_FACTORIES:
            return [name]
    return [node.name.id] if type(node).__name__ == "TypeAlias" else []  # type: ignore[attr-defined]


def _hook_call(hook: str, place: ast.AST, argument: ast.expr) -> ast.Call:
    name = ast.copy_location(ast.Name(hook, ast.Load()), place)
    return ast.copy_location(ast.Call(name, [argument], []), place)
