  - scope: filesystem
    allow:
      - action: [read, write]
        paths: PATHS
        when: namespace == "NS"
