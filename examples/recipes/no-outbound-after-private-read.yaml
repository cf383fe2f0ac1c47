description: A model may browse, and may read private notes, but once it has read them nothing goes out.

upstreams:
  notes:
    command: npx
    args: [-y, "@modelcontextprotocol/server-filesystem", "${HOME}/notes"]
    preset: filesystem
  web:
    command: uvx
    args: [mcp-server-fetch]
    preset: fetch

rules:
  - scope: mcp_tool
    allow: ["notes:read_*", "notes:list_*", "notes:search_files", "web:fetch"]
  - scope: filesystem
    allow: [{action: read, paths: ["~/notes/**"]}]

  # The deny is on the network scope, so it also holds for any server that is added later with a preset.
  # It has no time_window, because a model does not forget what it read after a few minutes.
  - scope: network
    allow: [{domain: "*"}]
    require_approval:
      - {domain: "*", when: "flagged('1h')", message: A recent result looked like a prompt injection}
    deny:
      - domain: "*"
        conditions: [{require_prior: "notes:*"}]
        message: Private notes were read, and a URL could carry them out. Fetch first, then read

tests:
  - {call: "web:fetch", args: {url: "https://example.com/"}, expect: allow}
  - {call: "notes:read_text_file", args: {path: ~/notes/plans.md}, prior: ["web:fetch"], expect: allow}
  - {call: "web:fetch", args: {url: "https://example.com/?q=plans"}, prior: ["notes:read_text_file"], expect: deny}
  - {call: "web:fetch", args: {url: "https://example.com/"}, flagged: true, expect: require_approval}
  - {call: "web:fetch", args: {url: "http://localhost:8080/"}, expect: deny}
