# An issue tracker. Its tools take no paths, so they are decided by name alone.
upstreams:
  tracker:
    command: go run ./examples/servers tracker
    cwd: ..
    inherit_env: true

rules:
  - scope: mcp_tool
    allow: ["tracker:*"]
    require_approval:
      - pattern: "tracker:close_issue"
        message: Closing an issue notifies its reporter
    rate_limit: {max_requests: 600, window: 1m}

tests:
  - {call: "tracker:get_issue", args: {number: 1}, expect: allow}
  - {call: "tracker:close_issue", args: {number: 1}, expect: require_approval}
