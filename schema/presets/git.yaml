description: The reference git server, mcp-server-git.
tool_scope_map:
  - {pattern: git_status, project: &names [{path: args.repo_path, action: read}]}
  - {pattern: git_log, project: *names}
  - {pattern: git_branch, project: *names}

  # These show the contents of any tracked file.
  - pattern: git_diff_unstaged
    project: &contents
      - {path: args.repo_path, action: read, recursive: true}
      - &option
        path: ask('git would take a revision or branch that begins with - for an option')
        when: "any([args.target, args.revision, args.branch_name, args.base_branch], (# ?? '') startsWith '-')"
  - {pattern: git_diff_staged, project: *contents}
  - {pattern: git_diff, project: *contents}
  - {pattern: git_show, project: *contents}

  - {pattern: git_commit, project: &write [{path: args.repo_path, action: write}, *option]}
  - {pattern: git_reset, project: *write}
  - {pattern: git_create_branch, project: *write}
  - {pattern: git_checkout, project: *write}
  - {pattern: git_init, project: *write}
  - pattern: git_add
    project:
      - {path: args.repo_path, action: write}
      - {path: "map(args.files, # matches '^(/|[A-Za-z]:)' ? # : args.repo_path + '/' + #)", action: "[read, write]"}

  - {pattern: "*", ask: the git preset does not know this tool}
