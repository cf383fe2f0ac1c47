# Every *.yaml file in this directory is loaded, in name order, and a saved edit applies at once.
#
#   mcp-gateway add NAME -- COMMAND...    add a local server (or: add NAME URL)
#   mcp-gateway validate                  check this directory
#   mcp-gateway explain NAME:TOOL --args '{"path": "/tmp/a"}'    see which rule decides a call
gateway:
  # Values for ${NAME} references. No tool call can read or change this file.
  env_file: ENV_FILE
