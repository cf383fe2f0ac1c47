package main

import (
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type resourceInput struct {
	Name    string `json:"name" jsonschema:"the resource's name"`
	Project string `json:"project,omitempty" jsonschema:"the project that owns it; by default the current one"`
	Region  string `json:"region,omitempty" jsonschema:"the region that it is in, such as eu-west"`
}

// addCloud adds a tool for every verb on every kind of resource, as servers generated from a cloud's API do.
func addCloud(server *mcp.Server) {
	kinds := []string{
		"alert policy", "API gateway", "backup plan", "batch job", "build pipeline", "cache cluster", "certificate",
		"container service", "data warehouse", "database", "DNS zone", "event bus", "file share", "firewall",
		"function", "Kubernetes cluster", "load balancer", "log sink", "mail relay", "message queue", "NAT gateway",
		"node pool", "notebook", "scheduler", "search index", "static site", "storage bucket", "stream",
		"virtual machine", "VPN tunnel",
	}
	verbs := []struct{ name, description string }{
		{"create", "Creates a new %s with default settings."},
		{"delete", "Deletes a %s and its data."},
		{"describe", "Returns the settings and status of a %s."},
		{"restart", "Stops a %s and starts it again."},
		{"resize", "Moves a %s to the next larger capacity."},
		{"clone", "Makes a copy of a %s."},
		{"monitor", "Returns recent metrics of a %s."},
		{"price", "Estimates the monthly cost of a %s."},
	}
	for _, kind := range kinds {
		for _, verb := range verbs {
			name := verb.name + "_" + strings.ReplaceAll(strings.ToLower(kind), " ", "_")
			addTool(server, name, fmt.Sprintf(verb.description, kind), func(in resourceInput) (string, error) {
				return fmt.Sprintf("Would %s the %s %q", verb.name, kind, in.Name), nil
			})
		}
	}
}
