  - scope: [network, browser]
    allow:
      # No wildcard reaches this machine or a private network. To allow those, name them: domain: localhost
      - {domain: "*", when: namespace == "NS"}
