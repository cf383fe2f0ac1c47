description: GitHub's server. Its subjects are owner/repo in the repository scope, with read, write or delete.
tool_scope_map:
  - pattern: get_file_contents
    project: &read
      - scope: repository
        action: read
        command: &repository >-
          args.repo == nil ? ask('it names no repository, so no rule can confine it') : repository(args.owner, args.repo,
          args.path, args.branch, args.from_branch, args.ref, args.sha, args.tag, args.tree_sha, args.name, args.workflow_id, args.resource_id)
      - &inside {path: args.path, when: false} # this path is inside the repository, not on this machine
  - {pattern: actions_get, project: *read}
  - {pattern: actions_list, project: *read}
  - {pattern: find_duplicate, project: *read}
  - {pattern: get_code_quality_finding, project: *read}
  - {pattern: get_code_scanning_alert, project: *read}
  - {pattern: get_commit, project: *read}
  - {pattern: get_dependabot_alert, project: *read}
  - {pattern: get_discussion, project: *read}
  - {pattern: get_discussion_comments, project: *read}
  - {pattern: get_file_blame, project: *read}
  - {pattern: get_issue, project: *read}
  - {pattern: get_job_logs, project: *read}
  - {pattern: get_label, project: *read}
  - {pattern: get_latest_release, project: *read}
  - {pattern: get_pull_request, project: *read}
  - {pattern: get_pull_request_comments, project: *read}
  - {pattern: get_pull_request_files, project: *read}
  - {pattern: get_pull_request_reviews, project: *read}
  - {pattern: get_pull_request_status, project: *read}
  - {pattern: get_release_by_tag, project: *read}
  - {pattern: get_repository_tree, project: *read}
  - {pattern: get_secret_scanning_alert, project: *read}
  - {pattern: get_tag, project: *read}
  - {pattern: issue_dependency_read, project: *read}
  - {pattern: issue_read, project: *read}
  - {pattern: list_branches, project: *read}
  - {pattern: list_code_scanning_alerts, project: *read}
  - {pattern: list_commits, project: *read}
  - {pattern: list_dependabot_alerts, project: *read}
  - {pattern: list_discussion_categories, project: *read}
  - {pattern: list_discussions, project: *read}
  - {pattern: list_issue_fields, project: *read}
  - {pattern: list_issue_types, project: *read}
  - {pattern: list_issues, project: *read}
  - {pattern: list_label, project: *read}
  - {pattern: list_notifications, project: *read}
  - {pattern: list_pull_requests, project: *read}
  - {pattern: list_releases, project: *read}
  - {pattern: list_repository_collaborators, project: *read}
  - {pattern: list_repository_security_advisories, project: *read}
  - {pattern: list_secret_scanning_alerts, project: *read}
  - {pattern: list_tags, project: *read}
  - {pattern: pull_request_read, project: *read}
  - {pattern: ui_get, project: *read}

  - {pattern: create_or_update_file, project: &write [{scope: repository, command: *repository, action: write}, *inside]}
  - {pattern: add_comment_to_pending_review, project: *write}
  - {pattern: add_issue_comment, project: *write}
  - {pattern: add_issue_comment_reaction, project: *write}
  - {pattern: add_issue_reaction, project: *write}
  - {pattern: add_pull_request_review_comment, project: *write}
  - {pattern: add_pull_request_review_comment_reaction, project: *write}
  - {pattern: add_reply_to_pull_request_comment, project: *write}
  - {pattern: add_sub_issue, project: *write}
  - {pattern: assign_copilot_to_issue, project: *write}
  - {pattern: assign_copilot_to_issue_with_intent, project: *write}
  - {pattern: create_branch, project: *write}
  - {pattern: create_issue, project: *write}
  - {pattern: create_pull_request, project: *write}
  - {pattern: create_pull_request_review, project: *write}
  - {pattern: delete_pending_pull_request_review, project: *write}
  - {pattern: issue_write, project: *write}
  - {pattern: manage_repository_notification_subscription, project: *write}
  - {pattern: mark_all_notifications_read, project: *write}
  - {pattern: merge_pull_request, project: *write}
  - {pattern: pull_request_review_write, project: *write}
  - {pattern: push_files, project: *write}
  - {pattern: remove_sub_issue, project: *write}
  - {pattern: reprioritize_sub_issue, project: *write}
  - {pattern: request_copilot_review, project: *write}
  - {pattern: request_pull_request_reviewers, project: *write}
  - {pattern: set_issue_fields, project: *write}
  - {pattern: star_repository, project: *write}
  - {pattern: sub_issue_write, project: *write}
  - {pattern: submit_pending_pull_request_review, project: *write}
  - {pattern: unstar_repository, project: *write}
  - {pattern: update_issue, project: *write}
  - {pattern: update_issue_assignees, project: *write}
  - {pattern: update_issue_body, project: *write}
  - {pattern: update_issue_labels, project: *write}
  - {pattern: update_issue_milestone, project: *write}
  - {pattern: update_issue_state, project: *write}
  - {pattern: update_issue_title, project: *write}
  - {pattern: update_issue_type, project: *write}
  - {pattern: update_pull_request, project: *write}
  - {pattern: update_pull_request_body, project: *write}
  - {pattern: update_pull_request_branch, project: *write}
  - {pattern: update_pull_request_draft_state, project: *write}
  - {pattern: update_pull_request_state, project: *write}
  - {pattern: update_pull_request_title, project: *write}
  - pattern: issue_dependency_write
    scope: repository
    project:
      - {command: *repository, action: write}
      - {command: "repository(args.related_owner ?? args.owner, args.related_repo ?? args.repo)", action: write}

  - {pattern: delete_file, project: &delete [{scope: repository, command: *repository, action: delete}, *inside]}
  - {pattern: delete_repository, project: *delete}
  - pattern: label_write
    project: &method [{scope: repository, command: *repository, action: "lower(args.method) contains 'delete' ? delete : write"}]
  - {pattern: actions_run_trigger, project: *method}

  - {pattern: fork_repository, ask: &publishes it publishes outside the repositories that rules name, project: *read}
  - {pattern: create_gist, ask: *publishes, project: []}
  - {pattern: update_gist, ask: *publishes, project: []}
  - {pattern: create_repository, ask: *publishes, project: []}

  - {pattern: search_code, ask: &unconfined it can reach any repository that the token can, project: []}
  - {pattern: search_commits, ask: *unconfined, project: []}
  - {pattern: search_issues, ask: *unconfined, project: []}
  - {pattern: search_pull_requests, ask: *unconfined, project: []}
  - {pattern: search_repositories, ask: *unconfined, project: []}
  - {pattern: get_gist, ask: *unconfined, project: []}
  - {pattern: list_gists, ask: *unconfined, project: []}
  - {pattern: get_notification_details, ask: *unconfined, project: []}
  - {pattern: dismiss_notification, ask: *unconfined, project: []}
  - {pattern: manage_notification_subscription, ask: *unconfined, project: []}
  - {pattern: list_org_repository_security_advisories, ask: *unconfined, project: []}
  - {pattern: list_starred_repositories, ask: *unconfined, project: []}
  - {pattern: projects_get, ask: *unconfined, project: []}
  - {pattern: projects_list, ask: *unconfined, project: []}
  - {pattern: projects_write, ask: *unconfined, project: []}
  - {pattern: resolve_review_thread, ask: *unconfined, project: []}
  - {pattern: unresolve_review_thread, ask: *unconfined, project: []}
  # It finds its target by an id, whichever repository is named.
  - {pattern: discussion_comment_write, ask: *unconfined, project: *method}

  - {pattern: get_me, project: []}
  - {pattern: get_teams, project: []}
  - {pattern: get_team_members, project: []}
  - {pattern: search_users, project: []}
  - {pattern: search_orgs, project: []}
  - {pattern: get_global_security_advisory, project: []}
  - {pattern: list_global_security_advisories, project: []}

  - {pattern: "*", ask: the github preset does not know this tool}
