name: mcp-gateway
version: 1.0.0
schema: v1
mcpServers:
  - name: gw
    command: /usr/local/bin/mcp-gateway
    args:
      - stdio
      - -c
      - /home/you/.config/mcp-gateway/gateway.d
