description: A model may edit, build and commit one project. Pushing, and any unlisted command, need a person.

upstreams:
  dc:
    command: npx
    args: [-y, "@wonderwhy-er/desktop-commander"]
    preset: desktop-commander
    cwd: ~/project
    base_dir: ~/project

rules:
  - scope: mcp_tool
    allow: ["dc:*"]
    rate_limit: {max_requests: 300, window: 1m}

  - scope: filesystem
    allow: [{action: [read, write, delete], paths: ["~/project/**"]}]
    require_approval:
      - {action: [write, delete], paths: ["~/project/.github/workflows/**"], message: CI runs these with the repository's secrets}
    deny:
      - {paths: ["~/.ssh/**", "~/.aws/**", "~/.gnupg/**", "**/.env"]}
      - {action: [write, delete], paths: ["**/.git/**"], message: Hooks and git settings run programs}

  # Building and testing run the project's own code, which the model can edit.
  # Give the upstream a sandbox if that code must be confined too.
  - scope: shell
    default: require_approval
    allow:
      - pattern: ["git status *", "git diff *", "git log *", "git show *", "git add *", "git commit *"]
      - pattern: ["go build *", "go test *", "go vet *", "npm test *", "npm run *"]
      - pattern: ["cd *", "pwd", "ls *", "cat *", "head *", "tail *", "wc *", "grep *", "echo *"]
    deny:
      - {pattern: ["git push --force*", "git reset --hard*", "rm -rf *"], message: This could destroy work}
      - pattern: ["sudo *", "curl * | sh", "curl * | bash"]

tests:
  - {call: "dc:edit_block", args: {file_path: main.go}, expect: allow}
  - {call: "dc:start_process", args: {command: "git status && git diff | head"}, expect: allow}
  - {call: "dc:start_process", args: {command: "go test ./... 2>&1 | tail -20"}, expect: allow}
  - {call: "dc:start_process", args: {command: "git push origin main"}, expect: require_approval}
  - {call: "dc:write_file", args: {path: .github/workflows/ci.yml}, expect: require_approval}
  - {call: "dc:start_process", args: {command: "git push origin main -f"}, expect: deny}
  - {call: "dc:start_process", args: {command: "cat $HOME/.ssh/id_rsa"}, expect: deny}
  - {call: "dc:start_process", args: {command: "echo x > .git/hooks/pre-commit"}, expect: deny}
  - {call: "dc:set_config_value", args: {key: blockedCommands, value: []}, expect: deny}
