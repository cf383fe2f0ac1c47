      # Each argument that looks like a local path is held against the filesystem rules.
      - path: >-
          filter(flatten(values(args)), type(#) == "string" && len(#) < 1024
          && # matches `^(/[\w.]|~/|file:/|[A-Za-z]:[\\/])[^\n]*$`)
        optional: true
