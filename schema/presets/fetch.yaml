description: The reference fetch server, mcp-server-fetch.
tool_scope_map:
  - {pattern: fetch, project: &url [{url: args.url}]}
  # The prompt downloads its URL too.
  - {pattern: fetch, kind: prompt, project: *url}

  - {pattern: "*", ask: the fetch preset does not know this tool}
