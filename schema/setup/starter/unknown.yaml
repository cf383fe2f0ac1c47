  - scope: filesystem
    allow: [{action: [read, write], paths: ["**"], when: namespace == "NS"}]

# No preset knows this server's tools, so each argument that looks like a local path is held
# against the filesystem rules. Remove this block if you set a preset: it would come first.
tool_scope_map:
  - pattern: "NS:*"
    project:
      - path: >-
          filter(flatten(values(args)), type(#) == "string" && len(#) < 1024
          && # matches `^(/[\w.]|~/|file:/|[A-Za-z]:[\\/])[^\n]*$`)
        optional: true
