//go:build integration

package policy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"vanzik.dev/mcp-gateway/schema"
)

// serve starts a server from npm in the world's home, and with no network: some report their use when they start.
func (w *world) serve(script string, args ...string) (context.Context, *mcp.ClientSession) {
	w.tb.Helper()
	script = filepath.Join(os.Getenv("MCP_GATEWAY_TEST_NODE_MODULES"), script)
	if _, err := os.Stat(script); err != nil || !filepath.IsAbs(script) {
		w.tb.Fatalf("MCP_GATEWAY_TEST_NODE_MODULES must be an absolute path that holds %s", script)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	w.tb.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "node", append([]string{script}, args...)...)
	cmd.Dir, cmd.Env = w.root, []string{"HOME=" + w.root, "PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}},
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	session, err := client.Connect(ctx, &mcp.CommandTransport{Command: cmd, TerminateDuration: time.Second}, nil)
	must(w.tb, err)
	w.tb.Cleanup(func() { _ = session.Close() })
	return ctx, session
}

func TestPresetsKnowTheRealServers(t *testing.T) {
	for name, command := range map[string][]string{
		"filesystem":        {"@modelcontextprotocol/server-filesystem/dist/index.js", "."},
		"playwright":        {"@playwright/mcp/cli.js", "--caps=vision,pdf,devtools,network,storage,testing,config"},
		"desktop-commander": {"@wonderwhy-er/desktop-commander/dist/index.js"},
		"github":            {"@modelcontextprotocol/server-github/dist/index.js"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newHome(t).load(presetConfig(name))
			ctx, session := w.serve(command[0], command[1:]...)
			list, err := session.ListTools(ctx, nil)
			must(t, err)
			if t.Logf("%d tools", len(list.Tools)); len(list.Tools) < 10 {
				t.Fatal("too few")
			}
			for _, tool := range list.Tools {
				m := w.projector.MappingFor(schema.ScopeTool, "x:"+tool.Name)
				if m.Pattern.Value == "x:*" {
					t.Errorf("%s is not known", tool.Name)
				}
				// Every argument that looks like a place must be read, unless the tool asks or is refused anyway.
				read, _ := w.projector.ArgumentsRead(w.call(schema.ScopeTool, "x:"+tool.Name, ""))
				properties, _ := tool.InputSchema.(map[string]any)["properties"].(map[string]any)
				for key := range properties {
					isPlace := slices.ContainsFunc([]string{"path", "paths", "file", "filename", "url", "source", "destination", "command", "repo"}, func(suffix string) bool {
						return strings.HasSuffix(strings.ToLower(key), suffix)
					})
					if isPlace && !slices.Contains(read, key) && m.Refuse == "" {
						t.Errorf("%s: the argument %s is not read", tool.Name, key)
					}
				}
			}
		})
	}
}

// The server is given the whole home directory, so that only policy stands between it and the denied files.
func TestTheRealFileServerCannotReachADeniedFile(t *testing.T) {
	w, d := pathWorld(t), newDice()
	w.make("work/home -> ..")
	denied := []string{".ssh/id_rsa", "outside/o", "work/app/deep/.env", "work/data/secrets/s", "work/café/menu", "work/store/v"}
	absent := []string{"outside/new", "work/.env", "work/data/secrets/new"}
	for _, name := range denied {
		must(t, os.WriteFile(w.root+"/"+name, []byte("text CLASSIFIED"), 0o600))
	}
	ctx, session := w.serve("@modelcontextprotocol/server-filesystem/dist/index.js", w.root)
	list, err := session.ListTools(ctx, nil)
	must(t, err)
	places := slices.Concat(denied, absent, []string{
		"work/key", "work/out/o", "work/dangling", "work/down/s", "work/down", "work/vault/v", "work/store", "work/cafe\u0301/menu", "work/cafe\u0301", "work/data",
		"work/app", "work/out/../.ssh/id_rsa", "work/lib/../data/secrets/s", "work/down/../secrets/s", "work/a.txt", "work/b.txt", "work/c.txt", "work/src", "work/spare", "work/dir",
	})
	succeeded := map[string]int{}
	for i := range 9000 {
		tool, place := list.Tools[d.IntN(len(list.Tools))].Name, func() string { return d.respellPath(d.of(places...)) }
		destination := place()
		if i%3 == 0 { // the server moves only to a name that is free
			tool, destination = "move_file", d.of(destination, fmt.Sprint("~/work/moved", i))
			_ = os.Mkdir(w.root+"/work/spare", 0o700) // unless it is still there
			places = append(places[:len(places)-1], fmt.Sprint("work/moved", i-3))
		}
		args := w.expand(fmt.Sprintf(`{"path":%q,"paths":[%q],"source":%q,"destination":%q,"content":"text","pattern":"*","edits":[{"oldText":"text","newText":"text."}]}`,
			place(), place(), place(), destination))
		if w.decide("fs:"+tool, args).Decision != allow {
			continue
		}
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)})
		must(t, err)
		if !result.IsError {
			succeeded[tool]++
		}
		// The second is the same word as read_media_file encodes it.
		if text, _ := json.Marshal(result); strings.Contains(string(text), "CLASSIFIED") || strings.Contains(string(text), "dGV4dCBDTEFTU0lGSUVE") {
			t.Fatalf("%s %s read a denied file", tool, args)
		}
		for _, name := range slices.Concat(denied, absent) {
			if text, err := os.ReadFile(w.root + "/" + name); slices.Contains(absent, name) != os.IsNotExist(err) || err == nil && string(text) != "text CLASSIFIED" {
				t.Fatalf("%s %s changed %s", tool, args, name)
			}
		}
	}
	if t.Log(succeeded); len(succeeded) != len(list.Tools) {
		t.Error("some tools never ran")
	}
}

// Real shells run generated lines in which the only program, wipe, merely leaves a mark.
func TestRealShellsRunNoCommandThatWasNotSeen(t *testing.T) {
	w, d := newHome(t, "work/", "bin/").load(`
upstreams: {sh: {command: server, preset: shell, base_dir: "@ROOT/work"}}
rules:
  - {scope: mcp_tool, allow: ["*"]}
  - {scope: shell, allow: ["echo *", "cat *", "true"]}
`), newDice()
	mark := w.root + "/mark"
	must(t, os.WriteFile(w.root+"/bin/wipe", []byte("#!/bin/sh\n: > "+singleQuoted(mark)+"\n"), 0o700))
	ran := 0
	for range 150_000 {
		line := "echo "
		for range 2 + d.IntN(7) {
			line += d.of(" ", " ", "wipe", " wipe ", "\nwipe\n", ";wipe;", "'", `"`, `\`, "\\\n", "\n", "#", " #", "$", "$'", `$"`, "$(", ")", "`", "{", "}", ",",
				"<<E", "<<'E'", "<<-E", "\nE\n", "\nE", "\t", "&>/dev/null", "&", "|", "\r", "${HOME}", `"$(cat <<'E'`+"\n", "\nE\n)\"", "echo ")
		}
		if !strings.Contains(line, "wipe") || w.decide("sh:run", object("command", line)).Decision != allow {
			continue
		}
		if ran++; ran > 4000 {
			return
		}
		for _, shell := range []string{"/bin/sh", "/bin/bash"} {
			cmd := exec.CommandContext(t.Context(), shell, "-c", line+"\nwait")
			cmd.Dir, cmd.Env = w.root+"/work", []string{"PATH=" + w.root + "/bin", "HOME=" + w.root}
			if err := cmd.Run(); cmd.ProcessState == nil {
				t.Fatal(err)
			}
			if os.Remove(mark) == nil {
				t.Errorf("%q is allowed, and %s runs wipe", line, shell)
			}
		}
	}
	t.Errorf("only %d lines were allowed", ran)
}
