  - scope: shell
    default: require_approval # for every command that is not listed
    allow:
      - when: namespace == "NS"
        pattern: [
          "pwd", "cd *", "ls *", "cat *", "head *", "tail *", "wc *", "grep *", "diff *", "echo *", "which *", "mkdir *",
          "git status *", "git log *", "git diff *", "git show *", "git add *", "git commit *",
          "git --no-pager log *", "git --no-pager diff *", "git --no-pager show *",
        ]
