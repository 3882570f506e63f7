"""The stdio relay that editors launch. It never imports mcp, so it starts fast and stays small."""
