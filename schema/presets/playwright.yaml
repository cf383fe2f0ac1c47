description: Playwright's server, @playwright/mcp.
tool_scope_map:
  - {pattern: browser_navigate, scope: browser, project: [{url: args.url}]}
  - {pattern: browser_tabs, scope: browser, project: [{url: args.url, optional: true}]}
  - pattern: browser_route
    ask: it redirects or rewrites what pages load
    project:
      - {path: args.bodyFile, action: read, optional: true}
      - {scope: browser, url: args.upstream, optional: true}

  - {pattern: browser_file_upload, project: &upload [{path: args.paths, action: read, optional: true}]}
  - {pattern: browser_drop, project: *upload}
  - {pattern: browser_set_storage_state, project: [{path: args.filename, action: read}]}

  # Most of these are labelled read-only, yet write the file that they are given.
  - {pattern: browser_take_screenshot, project: &save [{path: args.filename, action: write, optional: true}]}
  - {pattern: browser_snapshot, project: *save}
  - {pattern: browser_find, project: *save}
  - {pattern: browser_pdf_save, project: *save}
  - {pattern: browser_console_messages, project: *save}
  - {pattern: browser_network_request, project: *save}
  - {pattern: browser_network_requests, project: *save}
  - {pattern: browser_start_video, project: *save}

  - {pattern: browser_evaluate, ask: it runs code in the page, project: *save}
  - {pattern: browser_run_code_unsafe, ask: it runs code in the server, project: &code [{path: args.filename, action: read, optional: true}]}
  - {pattern: browser_run_code, ask: it runs code in the server, project: *code}

  # A cookie's path is no file.
  - {pattern: browser_cookie_list, ask: &credentials it handles the browser's credentials, project: &cookie [{path: args.path, when: false}]}
  - {pattern: browser_cookie_get, ask: *credentials, project: *cookie}
  - {pattern: browser_cookie_set, ask: *credentials, project: *cookie}
  - {pattern: browser_cookie_delete, ask: *credentials, project: *cookie}
  - {pattern: browser_cookie_clear, ask: *credentials, project: *cookie}
  - {pattern: browser_storage_state, ask: *credentials, project: *save}

  # These name nothing to check, though a click or a key can lead anywhere.
  - {pattern: browser_click, project: []}
  - {pattern: browser_drag, project: []}
  - {pattern: browser_hover, project: []}
  - {pattern: browser_type, project: []}
  - {pattern: browser_fill_form, project: []}
  - {pattern: browser_press_key, project: []}
  - {pattern: browser_select_option, project: []}
  - {pattern: browser_handle_dialog, project: []}
  - {pattern: browser_navigate_back, project: []}
  - {pattern: browser_navigate_forward, project: []}
  - {pattern: browser_reload, project: []}
  - {pattern: browser_close, project: []}
  - {pattern: browser_resize, project: []}
  - {pattern: browser_wait_for, project: []}
  - {pattern: browser_mouse_move_xy, project: []}
  - {pattern: browser_mouse_click_xy, project: []}
  - {pattern: browser_mouse_drag_xy, project: []}
  - {pattern: browser_mouse_down, project: []}
  - {pattern: browser_mouse_up, project: []}
  - {pattern: browser_mouse_wheel, project: []}
  - {pattern: browser_emulate_media, project: []}
  - {pattern: browser_get_config, project: []}
  - {pattern: browser_resume, project: []}
  - {pattern: browser_highlight, project: []}
  - {pattern: browser_hide_highlight, project: []}
  - {pattern: browser_annotate, project: []}
  - {pattern: browser_generate_locator, project: []}
  - {pattern: browser_network_state_set, project: []}
  - {pattern: browser_route_list, project: []}
  - {pattern: browser_unroute, project: []}
  - {pattern: browser_start_recording, project: []}
  - {pattern: browser_stop_recording, project: []}
  - {pattern: browser_start_tracing, project: []}
  - {pattern: browser_stop_tracing, project: []}
  - {pattern: browser_stop_video, project: []}
  - {pattern: browser_video_chapter, project: []}
  - {pattern: browser_video_show_actions, project: []}
  - {pattern: browser_video_hide_actions, project: []}
  - {pattern: browser_verify_element_visible, project: []}
  - {pattern: browser_verify_text_visible, project: []}
  - {pattern: browser_verify_list_visible, project: []}
  - {pattern: browser_verify_value, project: []}
  - {pattern: browser_localstorage_list, project: []}
  - {pattern: browser_localstorage_get, project: []}
  - {pattern: browser_localstorage_set, project: []}
  - {pattern: browser_localstorage_delete, project: []}
  - {pattern: browser_localstorage_clear, project: []}
  - {pattern: browser_sessionstorage_list, project: []}
  - {pattern: browser_sessionstorage_get, project: []}
  - {pattern: browser_sessionstorage_set, project: []}
  - {pattern: browser_sessionstorage_delete, project: []}
  - {pattern: browser_sessionstorage_clear, project: []}

  - {pattern: "*", ask: the playwright preset does not know this tool}
