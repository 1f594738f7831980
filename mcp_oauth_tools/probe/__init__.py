"""Just enough MCP to learn whether a server accepts a credential."""
