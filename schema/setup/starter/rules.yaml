# Starter rules for every server. They are yours to edit.
# Deny wins over require_approval, which wins over allow. What no rule allows is denied.
rules:
  - scope: filesystem
    deny:
      - message: This file holds credentials
        paths:
          - "**/.env"
          - "**/.env.*"
          - "**/.envrc"
          - "**/.ssh/**"
          - "**/id_{rsa,dsa,ecdsa,ed25519}"
          - "**/*.{p12,pfx,kdbx}"
          - "**/.{aws,azure,gnupg,kube,password-store,mcp-auth}/**"
          - "**/.{netrc,npmrc,pypirc,pgpass,git-credentials,vault-token}"
          - "**/.{docker/config.json,cargo/credentials.toml,codex/auth.json,claude/.credentials.json,gemini/oauth_creds.json}"
          - "**/.config/{gcloud,gh}/**"
          - "**/Library/Keychains/**"
          - "**/mcp-gateway/secrets.env" # also when it is another config's
          - "**/*.pre-gateway*.bak" # a host's config as it was before init --install
        except: ["**/.env.{example,sample,template}"]
    require_approval:
      - {action: delete, message: Deleting or moving files needs approval}
      - message: This file may hold a private key
        paths: ["**/*.{pem,key}"]
      - message: A host's config may hold credentials, and a server added to it would bypass the gateway
        paths:
          - "**/{claude_desktop_config,cline_mcp_settings,mcp_config,mcp,.mcp,.claude}.json"
          - "**/{.gemini,zed,.zed}/settings.json"
          - "**/.codex/config.toml"
          - "**/.continue/{config.yaml,mcpServers/**}"
      - message: What is written here runs later, outside the gateway
        action: write
        paths:
          - "**/.{profile,bashrc,bash_profile,bash_login,bash_logout,bash_aliases,zshrc,zshenv,zprofile,zlogin,zlogout,gitconfig}"
          - "**/.{git,githooks,husky}/**"
          - "**/{.pre-commit-config.yaml,lefthook.yml}"
          - "**/HEAD" # it makes its directory a git repository, whose settings can run programs
          - "**/.config/{autostart,systemd,fish,git}/**"
          - "**/gateway.d/**"
          - "**/.claude-server-commander/**" # Desktop Commander's settings, which choose its shell
          - "**/Library/LaunchAgents/**"

  - scope: mcp_tool
    require_approval:
      - message: This tool's name says that it destroys something
        pattern: [
          "*:*delete*", "*:*Delete*", "*:*remove*", "*:*Remove*", "*:*destroy*", "*:*Destroy*",
          "*:drop", "*:drop_*", "*:*_drop_*", "*:*truncate*", "*:*purge*", "*:*wipe_*", "*:*erase*",
          "*:kill*", "*:*_kill*", "*:*terminate*", "*:*_reset", "*:reset*", "*:*revoke*", "*:*uninstall*",
          "*:merge_pull_request",
        ]
        except: ["*:get_*", "*:list_*", "*:search_*"]
