description: Servers that run a shell line, given in an argument with a conventional name.
tool_scope_map:
  - {pattern: execute_command, scope: shell}
  - {pattern: run_command, scope: shell}
  - {pattern: run_shell_command, scope: shell}
  - {pattern: execute_shell_command, scope: shell}
  - {pattern: shell_exec, scope: shell}
  - {pattern: shell, scope: shell}
  - {pattern: bash, scope: shell}
  - {pattern: exec, scope: shell}
  - {pattern: execute, scope: shell}
  - {pattern: run, scope: shell}

  - {pattern: "*", ask: the shell preset does not know this tool}
