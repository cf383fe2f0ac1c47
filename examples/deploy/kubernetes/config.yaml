# gateway.d. An edit reaches the running pods, since the whole ConfigMap is mounted and no subPath is used.
apiVersion: v1
kind: ConfigMap
metadata:
  name: mcp-gateway
data:
  00-gateway.yaml: |
    gateway:
      state_dir: /var/lib/mcp-gateway/state
      log_format: json
    http:
      listen: 0.0.0.0:8080
      public_url: https://mcp.example.com
      oauth:
        issuer: https://id.example.com
    store:
      redis: ${REDIS_URL}
    telemetry:
      metrics: true
  10-principals.yaml: |
    principals:
      staff:
        claims: "'staff' in (claims.groups ?? [])"
      operators:
        claims: "'ops' in (claims.groups ?? [])"
        admin: true
  20-docs.yaml: |
    upstreams:
      docs:
        url: https://docs.example.com/mcp
        headers:
          Authorization: Bearer ${DOCS_TOKEN}
          X-User: "{{principal}}"
    rules:
      - scope: mcp_tool
        principals: [staff]
        allow: ["docs:search", "docs:get_*"]
        require_approval: ["docs:publish"]
        rate_limit: {max_requests: 600, window: 1m}
