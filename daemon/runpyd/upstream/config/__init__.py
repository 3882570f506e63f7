"""Finds the user's MCP servers in the config files of their editors and projects."""

from runpyd.upstream.config.discovery import Discovery

__all__ = ["Discovery"]
