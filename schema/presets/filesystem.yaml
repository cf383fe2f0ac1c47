description: The reference filesystem server, @modelcontextprotocol/server-filesystem.
tool_scope_map:
  - {pattern: read_text_file, project: &read [{path: args.path, action: read}]}
  - {pattern: read_media_file, project: *read}
  - {pattern: read_file, project: *read}
  - {pattern: get_file_info, project: *read}
  - {pattern: read_multiple_files, project: [{path: args.paths, action: read}]}

  # These give names and no contents, so they are not recursive.
  - {pattern: list_directory, project: *read}
  - {pattern: list_directory_with_sizes, project: *read}
  - {pattern: directory_tree, project: *read}
  - {pattern: search_files, project: *read}
  - {pattern: list_allowed_directories, project: []}

  - {pattern: write_file, project: &write [{path: args.path, action: write}]}
  - {pattern: create_directory, project: *write}
  # An edit answers with a diff.
  - {pattern: edit_file, project: [{path: args.path, action: "[read, write]"}]}
  - pattern: move_file
    project:
      - {path: args.source, action: "[read, delete]", recursive: true}
      - {path: args.destination, action: write, recursive: true}

  - {pattern: "*", ask: the filesystem preset does not know this tool}
