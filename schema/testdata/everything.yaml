# Every key, once. What loads today must load in every later release.
version: 1.10
name: everything
description: Every key, once
gateway:
  state_dir: state
  env_file: absent.env
  separator: ":"
  policy_mode: fast
  log_level: debug
  log_format: json
  reconnect_cap: 1m30s
  max_request_bytes: 1MiB
  max_result_bytes: 2 MB
  max_processes: 8
upstreams:
  local:
    command: server
    args: [--port, 8080, "{{principal}}"]
    cwd: work
    env: {DEBUG: true, a.b: 0755}
    inherit_env: true
    preset: shell
    enabled: false
    prefix: false
    protocol: "2025-06-18"
    timeout: 30s
    start_timeout: 10s
    base_dir: work
    client_features: [roots]
    isolation: principal
    idle_timeout: 1d
    sandbox:
      read: [data]
      write: out
      egress: {mode: per_call, domains: [example.com]}
    scan: {definitions: warn, results: "off", redact_secrets: false}
    pins: "off"
  remote:
    url: https://mcp.example.com/sse
    transport: sse
    headers: {X-Team: blue}
    oauth:
      grant: client_credentials
      client_id: gateway
      client_secret: ${EVERYTHING_SECRET:-short}
      scopes: [read]
      redirect_port: 8765
tool_scope_map:
  - pattern: "remote:export"
    kind: tool
    scope: filesystem
    ask: Exports leave the machine
    project:
      - {path: args.source, action: read, recursive: true, when: args.source != nil, optional: true}
      - {scope: network, url: args.callback}
      - {scope: network, domain: args.host}
      - {scope: shell, command: args.hook}
  - {pattern: "remote:reset", refuse: Never}
rules:
  - scope: [mcp_tool, mcp_prompt]
    principals: [alice]
    default: require_approval
    rate_limit: {max_requests: 600, window: 1m}
    allow: ["local:*", {pattern: "remote:*", except: "remote:send"}]
    require_approval: [{pattern: "remote:publish", when: "args.audience == 'public'"}]
    deny:
      - pattern: "remote:send"
        message: Not after a read
        conditions: [{require_prior: "local:read_*", time_window: 5m}]
  - {scope: filesystem, allow: [{paths: "~/work/**", action: [read]}]}
  - {scope: network, allow: [{domain: example.com}, {cidr: 192.0.2.0/24}]}
tests:
  - {name: sends, call: "remote:send", args: {to: x}, principal: alice, prior: ["local:read_file"], flagged: true, expect: deny}
  - {prompt: "remote:greet", expect: deny}
  - {resource: "remote:file:///a", expect: deny}
principals:
  alice: {token_sha256: 2BD806C97F0E00AF1A1FC3328FA763A9269723C8DB8FAC4F93AF71DB186D6E90, admin: true, self_approve: true}
  staff: {claims: "'staff' in claims.groups"}
approvals: {wait: 45s, ttl: 2h, max_pending: 5, elicit: false}
notifications:
  - {webhook: "https://example.com/hook", headers: {X-Team: blue}, events: denial}
  - {slack: "https://example.com/slack"}
scan:
  definitions: "off"
  results: annotate
  redact_secrets: true
  rules: [{id: codename, phrases: [blue heron], regex: "heron-[0-9]+", score: 50, in: results}]
  waivers: [{tool: "remote:*", rule: codename, reason: Reviewed}]
  classifier: {url: "http://127.0.0.1:11434/v1", model: small, api_key: short, timeout: 2s}
pins:
  mode: warn
  tools: {"remote:a.b": abc}
search:
  max_tools_exposed: 0
  always: ["local:*"]
  working_set: 5
  aliases: {pr: [pull request]}
  embedder: {url: "http://127.0.0.1:11434/v1", model: small}
  vector_weight: 0.25
audit:
  enabled: false
  rotate_bytes: 1MiB
  max_bytes: 8MiB
  retention: 1d12h
  max_arg_bytes: 100
  key_file: audit.key
  redact: {extra_patterns: ["ACME-[0-9]+"]}
http:
  listen: ":8443"
  anonymous: true
  public_url: https://gateway.example.com/
  allowed_hosts: [gateway.internal]
  allowed_origins: ["https://app.example.com"]
  tls: {cert: cert.pem, key: key.pem}
  oauth:
    issuer: https://id.example.com
    audience: gateway
    jwks_url: https://id.example.com/keys
    scopes: [mcp]
    subject_claim: email
  max_sessions: 10
  session_idle: 5m
  drain_timeout: 1s
guard: {url: "https://guard.example.com", api_key: short, tenant: acme, fail_mode: fail-closed-with-audit, fail_audit_log: failures.jsonl, timeout: 1s}
store: {redis: "redis://127.0.0.1:6379/1", prefix: acme}
telemetry: {otlp_endpoint: "http://127.0.0.1:4318", otlp_headers: {X-Team: blue}, service_name: acme, metrics: true}
