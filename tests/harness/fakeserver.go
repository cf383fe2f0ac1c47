package harness

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// fakeCommand is the first argument of a fake's process, and the second is the directory of these files.
const (
	fakeCommand = "fake-upstream"
	scriptFile  = "script.json"
	releaseFile = "release"
	seenFile    = "seen.jsonl"
	pidsFile    = "pids"
)

const fakePoll = 25 * time.Millisecond

type fakeServer struct {
	dir     string
	lastID  atomic.Int64
	answers sync.Map     // request id to chan JSON
	offered atomic.Value // the client's capabilities, as JSON
}

func serveFake(dir string) {
	f := &fakeServer{dir: dir}
	script := f.script()
	if script.Stubborn {
		signal.Ignore(syscall.SIGTERM, syscall.SIGPIPE)
	}
	f.record(pidsFile, strconv.Itoa(os.Getpid()))
	fmt.Fprint(os.Stderr, script.Log)
	fmt.Print(script.Banner)
	f.hold(script.Hold)
	lines := bufio.NewScanner(os.Stdin)
	for lines.Buffer(nil, 1<<30); lines.Scan(); {
		f.record(seenFile, lines.Text())
		go f.handle(JSON(lines.Text()))
	}
	f.hold(script.Stubborn)
	os.Exit(0)
}

func (f *fakeServer) scriptText() string {
	text, err := os.ReadFile(filepath.Join(f.dir, scriptFile))
	if os.IsNotExist(err) {
		os.Exit(1) // the test is over
	}
	return string(text)
}

func (f *fakeServer) script() (script Script) {
	_ = json.Unmarshal([]byte(f.scriptText()), &script)
	return script
}

func (f *fakeServer) record(name, line string) {
	if file, err := os.OpenFile(filepath.Join(f.dir, name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		_, _ = file.WriteString(line + "\n")
		_ = file.Close()
	}
}

func (f *fakeServer) hold(wanted bool) {
	for ; wanted; time.Sleep(fakePoll) {
		f.scriptText()
		_, err := os.Stat(filepath.Join(f.dir, releaseFile))
		wanted = err != nil
	}
}

func (f *fakeServer) announceChanges(last string) {
	for range time.Tick(fakePoll) {
		if now := f.scriptText(); now != last {
			last = now
			for _, list := range []string{"tools", "prompts", "resources"} {
				fmt.Printf(`{"jsonrpc":"2.0","method":"notifications/%s/list_changed"}`+"\n", list)
			}
		}
	}
}

func (f *fakeServer) handle(message JSON) {
	id, method, params := message.Get("id"), message.Str("method"), message.Get("params")
	if waiter, ok := f.answers.Load(id); ok && method == "" {
		waiter.(chan JSON) <- message
	}
	if id == "" || method == "" {
		return
	}
	script := f.script()
	result, scripted := script.Results[method]
	switch {
	case scripted:
	case method == "server/discover" && script.Probe == "ignore":
		return
	case method == "server/discover" && script.Probe == "exit":
		os.Exit(1)
	case method == "initialize":
		f.offered.Store(params.Get("capabilities"))
		go f.announceChanges(f.scriptText())
		result = script.hello(params.Get("protocolVersion"))
	case method == "ping" || method == "logging/setLevel" || strings.HasSuffix(method, "subscribe"):
		result = "{}"
	case method == "tools/list":
		offered, _ := f.offered.Load().(JSON)
		result = script.list(offered)
	case method == "tools/call":
		if i := slices.IndexFunc(script.Tools, func(t Tool) bool { return t.Name == params.Str("name") }); i >= 0 {
			if result = f.call(script.Tools[i], id, params); script.Tools[i].Silent {
				return
			}
		}
	}
	if result == "" {
		fmt.Printf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"not in the script"}}`+"\n", id)
		return
	}
	fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", id, result)
}

func (s Script) hello(revision JSON) string {
	capabilities := `"tools":{"listChanged":true},"logging":{}`
	for method, capability := range map[string]string{
		"prompts/list": `"prompts":{"listChanged":true}`, "completion/complete": `"completions":{}`,
		"resources/list": `"resources":{"listChanged":true,"subscribe":true}`,
	} {
		if s.Results[method] != "" {
			capabilities += "," + capability
		}
	}
	return fmt.Sprintf(`{"protocolVersion":%s,"capabilities":{%s},"serverInfo":{"name":"fake","version":"1"},"instructions":%s}`,
		revision, capabilities, Quote(s.Instructions))
}

func (s Script) list(offered JSON) string {
	tools := make([]string, len(s.Tools))
	for i, tool := range s.Tools {
		if tool.DescribesHost {
			tool.Description += string(offered)
		}
		tools[i] = fmt.Sprintf(`{"name":%s,"description":%s,"inputSchema":{"type":"object"}}`, Quote(tool.Name), Quote(tool.Description))
		if tool.Definition != "" {
			tools[i] = string(JSON(tool.Definition).Over(JSON(tools[i])))
		}
	}
	return `{"tools":[` + strings.Join(tools, ",") + `]}`
}

func (f *fakeServer) call(tool Tool, id, params JSON) string {
	for _, line := range tool.Send {
		fmt.Println(strings.NewReplacer("$ID", string(id), "$TOKEN", string(cmp.Or(params.Get("_meta", "progressToken"), "null"))).Replace(line))
	}
	f.hold(tool.Hold)
	time.Sleep(tool.Sleep)
	text := cmp.Or(strings.Repeat(tool.Text, max(1, tool.Repeat)), string(params.Get("arguments")))
	switch {
	case tool.Exit:
		os.Exit(1)
	case tool.Ask != "":
		id, answer := JSON(fmt.Sprintf(`"ask-%d"`, f.lastID.Add(1))), make(chan JSON, 1)
		f.answers.Store(id, answer)
		fmt.Println(JSON(tool.Ask).Over(`{"jsonrpc":"2.0","id":` + id + `}`))
		text = string(<-answer)
	case tool.Env != "":
		text = os.Getenv(tool.Env)
	case tool.Fetch:
		text = fetch(params.Get("arguments"))
	}
	return cmp.Or(tool.Result, `{"content":[{"type":"text","text":`+Quote(text)+`}]}`)
}

func fetch(arguments JSON) string {
	transport := &http.Transport{DisableKeepAlives: true}
	if arguments.Get("direct") != "true" { // by itself, Go never uses a proxy for loopback
		transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(os.Getenv("HTTP_PROXY")) }
	}
	client := http.Client{Transport: transport, Timeout: Patience}
	response, err := client.Get(cmp.Or(arguments.Str("get"), arguments.Str("url")))
	if err != nil {
		return "failed: " + err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}
