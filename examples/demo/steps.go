package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// patience bounds a wait. It is long because `go run` may have to compile the sample servers.
const patience = 3 * time.Minute

// The outcomes of a call. Those in capitals are the gateway's decisions.
const (
	answered = "answer"
	failed   = "error"
	denied   = "DENY"
	pending  = "REQUIRE_APPROVAL"
)

type reply struct {
	outcome, text, approvalID string
}

func (s *stage) expect(holds bool, format string, args ...any) {
	if s.err == nil && !holds {
		s.err = fmt.Errorf(format, args...)
	}
}

// say prints one step: who acts, and what they do or get.
func (s *stage) say(who, format string, args ...any) {
	if s.err != nil {
		return
	}
	const width = 104
	text := strings.NewReplacer(s.gateway, "mcp-gateway", s.dir+string(filepath.Separator), "").Replace(fmt.Sprintf(format, args...))
	for line := range strings.Lines(strings.TrimSpace(text)) {
		for line = strings.TrimRight(line, "\r\n"); line != ""; who = "" {
			end := len(line)
			if space := strings.LastIndexByte(line[:min(end, width)], ' '); end > width && space > 0 {
				end = space
			}
			fmt.Printf("   %-7s %s\n", who, line[:end])
			line = strings.TrimLeft(line[end:], " ")
		}
	}
}

// send calls a tool, as a model would, and prints nothing.
func (s *stage) send(tool, arguments string) reply {
	if s.err != nil {
		return reply{}
	}
	result, err := s.host.CallTool(s.ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	if err != nil {
		return reply{outcome: failed, text: err.Error()}
	}
	r := reply{outcome: answered}
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			r.text += text.Text
		}
	}
	if decision, ok := result.Meta["dev.vanzik/decision"].(map[string]any); ok {
		r.outcome, _ = decision["decision"].(string)
		r.approvalID, _ = decision["approval_id"].(string)
	} else if result.IsError {
		r.outcome = failed
	}
	return r
}

// call shows a call and its reply, which must have this outcome and hold this text.
func (s *stage) call(tool, arguments, outcome, text string) reply {
	s.say("call", "%s %s", tool, arguments)
	r := s.send(tool, arguments)
	s.expect(r.outcome == outcome && strings.Contains(r.text, text), "%s: expected %s with %q, got %s: %s", tool, outcome, text, r.outcome, r.text)
	s.say(map[string]string{answered: "ok", denied: "refused", pending: "pending"}[outcome], "%s", r.text)
	return r
}

// shell runs a command, as a person would. It must exit with this status and print each excerpt, whose line is shown.
func (s *stage) shell(command string, status int, excerpts ...string) {
	if s.err != nil {
		return
	}
	s.say("$", "mcp-gateway %s", command)
	cmd := s.command(strings.Fields(command)...)
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		s.err = err
		return
	}
	s.expect(cmd.ProcessState.ExitCode() == status, "expected exit status %d, got %s:\n%s", status, cmd.ProcessState, output)
	lines := strings.Split(string(output), "\n")
	for _, excerpt := range excerpts {
		i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, excerpt) })
		s.expect(i >= 0, "expected %q in:\n%s", excerpt, output)
		s.say("", "%s", lines[max(i, 0)])
	}
}

// addServer saves a drop-in that starts a sample server and allows all its tools.
func (s *stage) addServer(name string) {
	file := "gateway.d/30-" + name + ".yaml"
	s.say("save", "%s, which adds the server and allows %s:*", file, name)
	s.write(file, fmt.Sprintf("upstreams: {%[1]s: {command: go run ./examples/servers %[1]s, cwd: %[2]q, inherit_env: true}}\n"+
		"rules: [{scope: mcp_tool, allow: ['%[1]s:*']}]\n", name, s.checkout))
}

func (s *stage) await(what string, holds func() bool) {
	for deadline := time.Now().Add(patience); s.err == nil && !holds(); time.Sleep(10 * time.Millisecond) {
		s.expect(time.Now().Before(deadline) && s.ctx.Err() == nil, "gave up waiting for %s", what)
	}
}

// tools returns the list that the model is shown.
func (s *stage) tools() (tools []*mcp.Tool) {
	for tool, err := range s.host.Tools(s.ctx, nil) {
		if s.expect(err == nil, "listing tools: %w", err); err != nil {
			return nil
		}
		tools = append(tools, tool)
	}
	return tools
}

func (s *stage) listed(name string) bool {
	return slices.ContainsFunc(s.tools(), func(tool *mcp.Tool) bool { return tool.Name == name })
}

func (s *stage) awaitTool(name string) { s.await(name, func() bool { return s.listed(name) }) }
