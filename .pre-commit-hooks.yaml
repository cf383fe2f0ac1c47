- id: mcp-gateway-validate
  name: validate the mcp-gateway config
  description: Compiles each gateway.d that a commit touches, and runs its tests. Starts no server and needs no secrets.
  entry: mcp-gateway validate
  language: golang
  files: '(^|/)gateway\.d/[^/]+\.(?i:ya?ml)$'
  require_serial: true

- id: mcp-gateway-validate-system
  name: validate the mcp-gateway config
  description: The same, with the mcp-gateway on PATH instead of one built for the hook.
  entry: mcp-gateway validate
  language: system
  files: '(^|/)gateway\.d/[^/]+\.(?i:ya?ml)$'
  require_serial: true
