package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Script is what a fake upstream does. It is a legacy server on stdio.
type Script struct {
	Tools        []Tool
	Instructions string
	// Results holds the raw result of any other method, such as prompts/list or resources/read.
	Results map[string]string
	// Banner goes to stdout and Log to stderr, at the start.
	Banner, Log string
	// Hold keeps the server from reading anything until [Fake.Release].
	Hold bool
	// Probe is what it does on server/discover instead of refusing the method: "ignore" or "exit".
	Probe string
	// Stubborn makes it outlive its stdin, and ignore SIGTERM.
	Stubborn bool
}

// Tool is a fake's tool. A call goes through the fields in order; with none set, its text is its arguments.
type Tool struct {
	Name, Description string
	// DescribesHost adds to the description the capabilities that the client offered.
	DescribesHost bool
	// Definition is raw JSON whose members replace those of the listed tool, such as {"inputSchema":{...}}.
	Definition string

	// Send holds raw lines to write first. $ID and $TOKEN become the call's id and progress token.
	Send []string
	// Hold waits for [Fake.Release].
	Hold  bool
	Sleep time.Duration
	Exit  bool
	// Ask is a request to make, as {"method":...,"params":...}. The whole reply becomes the call's text.
	Ask string
	// Env names a variable whose value becomes the call's text.
	Env string
	// Fetch gets the URL in the argument "get", or else "url", through $HTTP_PROXY unless "direct" is true.
	// The status and body, or the error, become the call's text.
	Fetch bool
	// Text is the call's text, Repeat times if that is set.
	Text   string
	Repeat int
	// Result is the raw result. Silent sends none.
	Result string
	Silent bool
}

// Tools returns the script of a server whose tools echo their arguments.
func Tools(names ...string) Script {
	var script Script
	for _, name := range names {
		script.Tools = append(script.Tools, Tool{Name: name})
	}
	return script
}

// With returns the script with more tools.
func (s Script) With(tools ...Tool) Script {
	s.Tools = slices.Concat(s.Tools, tools)
	return s
}

// Fake is a scripted upstream: the test binary, started again by the gateway.
type Fake struct {
	// Argv is its command line.
	Argv []string
	site *Site
	dir  string
}

// Fake writes upstream-NS.yaml for a new fake, with any further settings such as "timeout: 1s".
func (s *Site) Fake(namespace string, script Script, settings ...string) *Fake {
	s.T.Helper()
	f := s.NewFake(script)
	f.Declare(namespace, settings...)
	return f
}

// NewFake returns a fake that no drop-in names yet.
func (s *Site) NewFake(script Script) *Fake {
	s.T.Helper()
	self, err := os.Executable()
	Must(s.T, err)
	dir, err := os.MkdirTemp(s.Dir, "fake")
	Must(s.T, err)
	f := &Fake{Argv: []string{self, fakeCommand, dir}, site: s, dir: dir}
	f.Set(script)
	return f
}

// Declare writes, or rewrites, upstream-NS.yaml.
func (f *Fake) Declare(namespace string, settings ...string) {
	f.site.T.Helper()
	settings = append(settings, fmt.Sprintf("command: %q, args: [%q, %q]", f.Argv[0], f.Argv[1], f.Argv[2]))
	f.site.Write("upstream-"+namespace+".yaml", fmt.Sprintf("upstreams: {%s: {%s}}", namespace, strings.Join(settings, ", ")))
}

// Set replaces the script. Running processes announce that their lists have changed.
func (f *Fake) Set(script Script) {
	f.site.T.Helper()
	text, err := json.Marshal(script)
	Must(f.site.T, err)
	WriteFile(f.site.T, filepath.Join(f.dir, scriptFile), string(text))
}

// Release ends every hold, now and later.
func (f *Fake) Release() {
	f.site.T.Helper()
	WriteFile(f.site.T, filepath.Join(f.dir, releaseFile), "")
}

func (f *Fake) lines(file string) []string {
	text, _ := os.ReadFile(filepath.Join(f.dir, file)) // missing until something is recorded
	lines := strings.Split(string(text), "\n")
	return lines[:len(lines)-1]
}

// Seen returns the whole messages with this method that its processes have read. The method "" matches replies.
func (f *Fake) Seen(method string) []JSON {
	var seen []JSON
	for _, line := range f.lines(seenFile) {
		if JSON(line).Str("method") == method {
			seen = append(seen, JSON(line))
		}
	}
	return seen
}

// Await waits for the nth message with this method, counting from 1, and returns it.
func (f *Fake) Await(method string, n int) JSON {
	f.site.T.Helper()
	Eventually(f.site.T, fmt.Sprintf("%s number %d to reach the upstream", method, n), func() bool { return len(f.Seen(method)) >= n })
	return f.Seen(method)[n-1]
}

// Calls returns the params of the tool calls that reached it.
func (f *Fake) Calls() []JSON {
	calls := f.Seen("tools/call")
	for i, call := range calls {
		calls[i] = call.Get("params")
	}
	return calls
}

// PIDs returns the id of each process that was started, oldest first.
func (f *Fake) PIDs() []int {
	var pids []int
	for _, line := range f.lines(pidsFile) {
		pid, _ := strconv.Atoi(line)
		pids = append(pids, pid)
	}
	return pids
}
