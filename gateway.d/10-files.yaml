# A file server. Its directory is $SAMPLE_DIR, or else ~/mcp-gateway-sample, which its first write creates.
upstreams:
  files:
    command: go run ./examples/servers files "${SAMPLE_DIR:-~/mcp-gateway-sample}"
    cwd: ..           # the checkout: a relative path starts at this file's directory
    inherit_env: true # for `go run`. Leave it out, and a server gets none of your secrets
    base_dir: ${SAMPLE_DIR:-~/mcp-gateway-sample} # what the server resolves relative paths against

# Which arguments are paths, and what each tool does to them. Well-known servers have a `preset` instead.
tool_scope_map:
  - {pattern: "files:list_directory", project: [{path: args.path, action: read}]}
  - {pattern: "files:read_file", project: [{path: args.path, action: read}]}
  - {pattern: "files:write_file", project: [{path: args.path, action: write}]}

# A call needs an allow for its tool and for each of its paths. Deny wins, across all files.
rules:
  - scope: mcp_tool
    allow: ["files:*"]
  - scope: filesystem
    allow:
      - action: [read, write]
        paths: ["${SAMPLE_DIR:-~/mcp-gateway-sample}/**"]
    deny:
      - paths: ["**/.env"]
        message: This file holds credentials

# An edit that fails one of these never takes effect.
tests:
  - {call: "files:write_file", args: {path: draft.txt, content: hello}, expect: allow}
  - {call: "files:read_file", args: {path: .env}, expect: deny}
  - {call: "files:read_file", args: {path: ../.ssh/id_rsa}, expect: deny}
