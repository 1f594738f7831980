"""A stdio MCP server that relays to a remote one with the stored login."""
