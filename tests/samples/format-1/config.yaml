mcp_servers:
  notes:
    url: https://mcp.example/mcp
    auth: oauth
    timeout: 180
    connect_timeout: 60
  keyed:
    url: https://mcp.example/mcp
    headers:
      Authorization: Bearer ${MCP_KEYED_API_KEY}
    timeout: 180
    connect_timeout: 60
