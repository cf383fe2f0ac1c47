package main

import (
	"io"

	"github.com/spf13/cobra"

	"vanzik.dev/mcp-gateway/engine/catalog"
)

// target is the flags that say what explain and call are about.
type target struct {
	args             string
	prompt, resource bool
}

func (t *target) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&t.args, "args", "", "the arguments as a JSON object, or - to read them from stdin")
	f.BoolVar(&t.prompt, "prompt", false, "the name is a prompt's")
	f.BoolVar(&t.resource, "resource", false, "the name is a resource's, as NS:URI")
	cmd.MarkFlagsMutuallyExclusive("prompt", "resource")
	cmd.MarkFlagsMutuallyExclusive("args", "resource")
}

func (t *target) kind() catalog.Kind {
	switch {
	case t.prompt:
		return catalog.Prompt
	case t.resource:
		return catalog.Resource
	}
	return catalog.Tool
}

func (t *target) arguments(stdin io.Reader) ([]byte, error) {
	if t.args == "-" {
		return io.ReadAll(stdin)
	}
	return []byte(t.args), nil
}

// oneArg wants exactly the word that the usage line calls what.
func oneArg(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return misusef("%s is missing", what)
		}
		return noArgs(cmd, args[1:])
	}
}

func optionalArg(cmd *cobra.Command, args []string) error {
	return noArgs(cmd, args[min(1, len(args)):])
}
