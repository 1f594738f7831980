name: mcp-oauth
description: Log in to OAuth MCP servers from the chat, and keep those logins working
kind: standalone
