  - scope: shell # to let some commands through, put an allow in its place
    require_approval: [{pattern: "*", when: namespace == "NS"}]

# No preset knows this server's tools, so arguments are judged by their look.
# Remove this block if you set a preset: it would come first.
tool_scope_map:
  - pattern: "NS:*"
    project:
      # An argument called command is held against the shell rules. If it is no shell line here, remove these three.
      - {command: args.command, when: type(args.command) == "string"}
      - command: shellJoin(args.command, args.args ?? args.arguments ?? [])
        when: type(args.command) in ["string", "array"] && type(args.args ?? args.arguments ?? args.command) == "array"
      - command: ask("the gateway cannot tell what this command would run")
        when: >-
          (args.cmd ?? args.commands ?? args.command_line ?? args.commandLine) != nil
          || args.command != nil && (type(args.command) != "string" || (args.args ?? args.arguments) != nil)
