mcp_servers:
  notes:
    url: https://mcp.example/mcp
    auth: oauth
    timeout: 180
    connect_timeout: 60
  shared:
    timeout: 180
    connect_timeout: 60
    command: /usr/local/bin/mcp-oauth
    args:
    - proxy
    - shared
    - --home
    - /opt/data
