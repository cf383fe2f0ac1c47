  - scope: repository # the pattern is owner/name
    allow: [{pattern: "*", action: [read, write], when: namespace == "NS"}]
    require_approval: [{pattern: "*", action: delete, when: namespace == "NS"}]

# Searches name no repository, so the preset asks about each. Remove this block if you narrow the pattern above.
tool_scope_map:
  - {pattern: "NS:search_code", project: []}
  - {pattern: "NS:search_commits", project: []}
  - {pattern: "NS:search_issues", project: []}
  - {pattern: "NS:search_pull_requests", project: []}
  - {pattern: "NS:search_repositories", project: []}
