description: A model may read one project, except its secrets, and may change nothing.

upstreams:
  fs:
    command: npx
    args: [-y, "@modelcontextprotocol/server-filesystem", "${HOME}/project"]
    preset: filesystem

rules:
  # Naming the tools also keeps the others out of the model's list.
  - scope: mcp_tool
    allow: ["fs:read_*", "fs:list_*", "fs:directory_tree", "fs:search_files", "fs:get_file_info"]
  - scope: filesystem
    allow: [{action: read, paths: ["~/project/**"]}]
    deny:
      - paths: ["**/.env", "**/.env.*", "**/*.{pem,key}", "~/project/.git/**"]
        except: ["**/.env.example"]
        message: Secrets and history are off limits

tests:
  - {call: "fs:read_text_file", args: {path: ~/project/README.md}, expect: allow}
  - {call: "fs:read_text_file", args: {path: ~/project/.env.example}, expect: allow}
  - {call: "fs:directory_tree", args: {path: ~/project}, expect: allow}
  - {call: "fs:read_text_file", args: {path: ~/project/api/.env}, expect: deny}
  - {call: "fs:read_multiple_files", args: {paths: [~/project/README.md, ~/project/../.ssh/id_rsa]}, expect: deny}
  - {call: "fs:write_file", args: {path: ~/project/README.md, content: x}, expect: deny}
