"""Tools for a project's packages, and for running its scripts."""

from runpyd.toolbox.tools import BuiltInTool

TOOLS: list[BuiltInTool] = []
