description: Servers that run shell commands.
tool_scope_map: []
