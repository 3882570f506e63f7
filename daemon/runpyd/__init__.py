"""runpyd: one MCP tool, `run_python`. The modules below this package are internal."""

__version__ = "0.1.0"
