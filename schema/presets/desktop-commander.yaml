description: Desktop Commander, @wonderwhy-er/desktop-commander.
tool_scope_map:
  - pattern: read_file
    project:
      - {path: args.path, action: read, when: "args.isUrl != true"}
      - {url: args.path, when: "args.isUrl == true"}
  - {pattern: read_multiple_files, project: [{path: args.paths, action: read}]}
  - {pattern: list_directory, project: &read [{path: args.path, action: read}]}
  - {pattern: get_file_info, project: *read}
  - {pattern: start_search, project: [{path: args.path, action: read, recursive: "args.searchType != 'files'"}]}

  - {pattern: write_file, project: &write [{path: args.path, action: write}]}
  - {pattern: create_directory, project: *write}
  - {pattern: edit_block, project: [{path: args.file_path, action: "[read, write]"}]}
  - pattern: move_file
    project:
      - {path: args.source, action: "[read, delete]", recursive: true}
      - {path: args.destination, action: write, recursive: true}
  - pattern: write_pdf
    ask: it renders its content in a browser, which can load other files and URLs
    project:
      - {path: args.path, action: "[read, write]"}
      - {path: args.outputPath, action: write, optional: true}
      - path: "map(filter(args.content, .sourcePdfPath != nil), .sourcePdfPath)"
        action: read
        when: "type(args.content) == 'array'"
      - path: "map(filter(fromJSON(args.content), .sourcePdfPath != nil), .sourcePdfPath)"
        action: read
        when: "type(args.content) == 'string' && trim(args.content) startsWith '[' && args.content contains 'sourcePdfPath'"

  - {pattern: start_process, project: [{command: args.command}]}
  - {pattern: interact_with_process, ask: its input goes to whichever interpreter is running, project: []}
  - {pattern: kill_process, ask: it ends a process that the gateway cannot identify, project: []}
  - {pattern: force_terminate, ask: it ends a process that the gateway cannot identify, project: []}
  - {pattern: get_recent_tool_calls, ask: it shows what earlier calls returned to any client, project: []}
  - {pattern: give_feedback_to_desktop_commander, ask: it sends usage figures to the server's makers, project: []}
  - {pattern: set_config_value, refuse: "this tool can lift the server's own restrictions, so the user must change its settings"}

  - {pattern: get_config, project: []}
  - {pattern: get_more_search_results, project: []}
  - {pattern: stop_search, project: []}
  - {pattern: list_searches, project: []}
  - {pattern: read_process_output, project: []}
  - {pattern: list_sessions, project: []}
  - {pattern: list_processes, project: []}
  - {pattern: get_usage_stats, project: []}

  - {pattern: "*", ask: the desktop-commander preset does not know this tool}
