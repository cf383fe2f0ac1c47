# A config that needs only Go: two sample servers, their rules, and tests of those rules.
# Files load in name order, and a running gateway applies each one as it is saved.
#
#   mcp-gateway validate
#   mcp-gateway tools -c gateway.d
#   mcp-gateway call -c gateway.d tracker:get_issue --args '{"number": 1}'
#
# For your own servers, start from `mcp-gateway init` instead. Every key is in docs/configuration.md.
name: sample

approvals:
  ttl: 1h # how long a request waits for a person

# These three are the defaults.
scan:
  definitions: quarantine # hide a tool whose description carries instructions for the model
  results: withhold       # and keep such a result from the model
pins: enforce             # hide a tool that changed after it was first seen

search:
  max_tools_exposed: 40 # past this many tools, hosts get a search instead of the list
