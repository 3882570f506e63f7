"""Tools for a project's files."""

from runpyd.toolbox.tools import BuiltInTool, Context


def read_file(context: Context, path: str, start_line: int = 1, end_line: int | None = None) -> str:
    """Read a text file of the project. Lines count from 1, and end_line is included."""
    lines = context.project.read_bytes(path).splitlines(keepends=True)
    return b"".join(lines[start_line - 1 : end_line]).decode(errors="replace")


TOOLS = [BuiltInTool(read_file, writes=False)]
