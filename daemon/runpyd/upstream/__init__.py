"""The user's MCP servers: finding them, connecting to them, and describing their tools."""
