# comment: at the top
name: Local
version: 1.0.0
schema: v1
mcpServers:
  # comment: above a server
  - name: Browser
    command: npx
    args:
      - "@playwright/mcp@latest"
    connectionTimeout: 20000
  - uses: acme/memory
  - name: docs
    type: streamable-http
    url: https://docs.example.com/mcp
    requestOptions:
      headers:
        X-Api-Key: ${{ secrets.DOCS_KEY }}
rules:
  - Be brief # comment: on a line
